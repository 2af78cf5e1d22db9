"""Writing what captioning needs of a run, with a model card, for someone else to use."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from phicap import __version__
from phicap.errors import PhicapError
from phicap.inference.trained import TrainedRun
from phicap.inputs.identity import FOREIGN
from phicap.models.consensus import consensus_file
from phicap.pipelines.config import Config
from phicap.reports.model_card import model_card
from phicap.runs import folder as files
from phicap.runs.archive import CARD, copy_files, model_files, pack
from phicap.runs.folder import RunFolder
from phicap.utils.files import making_folder, read_json, write_bytes, write_json
from phicap.utils.settings import flatten, with_values

RECORDED = (
    *("format_version", "defaults_version", "encoder", "channels", "plugins", "members"),
    *("trained_encoder", "calibration", "data", "inputs"),
)
NAMES_OF_MODELS = ("encoder.name", "model.lm", "chunker.model")

log = logging.getLogger(__name__)


def export(path: Path, into: Path) -> None:
    """Into a `.zip` file, or else a folder."""
    if os.path.lexists(into) and not (into.is_dir() and not any(into.iterdir())):
        raise PhicapError(f"{into} is there already. Choose another name.")
    run = TrainedRun.load(path, {"device": "cpu"})
    if not run.model.state_dict():
        raise PhicapError(f"{run.folder.name} is no run of phicap's. Share its own name or folder.")
    if (run.stored.path / files.PROBE).exists() and run.stored.encoder().checksum != FOREIGN:
        run.encoder()  # The check of given features needs the photos, so it cannot go along.
    into.parent.mkdir(parents=True, exist_ok=True)
    if into.suffix.lower() != ".zip":
        with making_folder(into) as scratch:
            _write(run, scratch)
        return
    with tempfile.TemporaryDirectory(dir=into.parent) as place:
        _write(run, Path(place))
        pack(Path(place), into)


def _write(run: TrainedRun, into: Path) -> None:
    stored, copy = run.stored, RunFolder(into)
    consensus = consensus_file(stored, run.search).name if run.search.needs_consensus else None
    unused = {files.NEIGHBOURS, files.REGRESSION} - {consensus}
    copy_files(stored.path, [x for x in model_files(stored.path) if x.name not in unused], into)
    record = {key: entry for key, entry in stored.record().items() if key in RECORDED}
    record["encoder"]["name"] = _without_folders(record["encoder"]["name"])
    record |= {"phicap": __version__, "finished": True, "exported": True}
    write_json(into / files.RECORD, record)
    for folder in {copy, *copy.members()}:
        folder.write_config(_without_paths(folder.config()))

    needs = {"the encoder": run.config["encoder"]["weights"] and "encoder.weights=FILE"}
    for key, given in (("encoder.name", "encoder.weights"), ("model.lm", "model.lm")):
        if (name := flatten(run.config).get(key)) and _without_folders(name) != name:
            needs[_without_folders(name)] = f"{given}=FOLDER"
    notes = [
        f"It needs the weights of {x}, which are not included: {y}." for x, y in needs.items() if y
    ]
    if consensus == files.NEIGHBOURS:
        notes.append("It holds its training captions, for search.consensus.")
    for note in notes:
        log.warning("%s", note)
    scored = {x: run.folder.path / f"metrics-{x}.json" for x in ("val", "test")}
    scores = {split: read_json(path) for split, path in scored.items() if path.exists()}
    card = stored.path / "MODEL_CARD.md"
    text = card.read_text("utf-8") if card.exists() else model_card(copy, scores, notes)
    write_bytes(into / CARD, text.encode())


def _without_paths(config: dict[str, Any]) -> dict[str, Any]:
    typed = flatten(Config.parse(config).model_dump())
    changes: dict[str, Any] = {key: None for key, value in typed.items() if isinstance(value, Path)}
    changes |= {key: _without_folders(typed[key]) for key in NAMES_OF_MODELS if key in typed}
    return with_values(config, changes | {"data.also": [], "loggers": [], "device": "auto"})


def _without_folders(name: str) -> str:
    """A model's name on the hub stays whole."""
    return Path(name).name if os.path.isabs(name) or os.path.isdir(name) else name
