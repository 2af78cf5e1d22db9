"""The `data` config. `configs/config.yaml` explains each key."""

from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt, field_validator, model_validator

from phicap.data.readers.columns import ColumnNames, Parts
from phicap.data.scenes import SceneSettings
from phicap.utils.settings import Probability, Settings

ScoreTokenizer = Literal["ptb", "words", "characters"]


class DataSettings(Settings):
    name: str
    root: Path | None
    captions: Path | None
    images: Path | None
    features: Path | None
    shuffle_features: bool
    image_column: str | None
    caption_column: str | None
    split_column: str | None
    table: str | None
    parts: Parts | None
    encoding: str | None
    score_tokenizer: ScoreTokenizer
    val_share: Probability
    test_share: Probability
    skip_missing: bool
    regions: Path | None
    region_images: Path | None
    phrases: Path | None
    text: Path | None
    also: list[Path]
    limit: PositiveInt | None
    version: Literal[1, 2]
    scenes: SceneSettings | None = None  # Only `configs/data/scenes.yaml` has it.

    @model_validator(mode="before")
    @classmethod
    def _under_the_root(cls, values: Any) -> Any:
        """Looks for a path below `data.root` if it does not exist as it is given.

        For example, `data.root=birds data.captions=new.csv` may mean `birds/new.csv`.
        """
        values = dict(values)
        root = values.get("root")
        for key in ("captions", "images", "features"):
            path = values.get(key)
            if not (root and path):
                continue
            is_under_root = Path(root, path).exists() or str(path).startswith("*.")
            if is_under_root and not Path(path).exists():
                values[key] = Path(root, path)
        return values

    @field_validator("also", mode="before")
    @classmethod
    def _one_or_several(cls, paths: Any) -> Any:
        if paths is None:
            return []
        if not isinstance(paths, list):
            paths = [paths]
        return [Path(str(path)).expanduser() for path in paths]

    @field_validator("encoding")
    @classmethod
    def _known_to_python(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError as error:
            raise ValueError("Python knows no such encoding. Try cp1252 or utf-16") from error
        return encoding

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(
            image=self.image_column,
            caption=self.caption_column,
            split=self.split_column,
            table=self.table,
            parts=self.parts,
            version=self.version,
        )

    @property
    def is_custom(self) -> bool:
        return self.name == "custom"
