"""The `data` config. `configs/config.yaml` explains each key."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from phicap.data.readers.columns import ColumnNames
from phicap.data.scenes import SceneSettings
from phicap.settings import Probability, Settings


class DataSettings(Settings):
    name: str
    root: Path | None
    captions: Path | None
    images: Path | None
    features: Path | None
    shuffle_features: bool
    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    val_share: Probability = 0.1
    test_share: Probability = 0.1
    skip_missing: bool = False
    regions: Path | None = None
    region_images: Path | None = None
    phrases: Path | None = None
    scenes: SceneSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _under_the_root(cls, values: Any) -> Any:
        """`data.root=birds data.captions=new.csv` may mean `birds/new.csv`."""
        values = dict(values)
        for key in ("captions", "images", "features"):
            root, path = values.get("root"), values.get(key)
            if root and path and not Path(path).exists() and Path(root, path).exists():
                values[key] = Path(root, path)
        return values

    @property
    def columns(self) -> ColumnNames:
        return ColumnNames(self.image_column, self.caption_column, self.split_column)

    @property
    def is_custom(self) -> bool:
        return self.name == "custom"
