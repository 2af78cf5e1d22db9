"""Writing what captioning needs of a run, with a model card, for someone else to use."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from phicap import __version__
from phicap.errors import PhicapError
from phicap.inference.registry import strip_for_export
from phicap.inference.trained import TrainedRun
from phicap.inputs.identity import FOREIGN
from phicap.pipelines.config import Config
from phicap.pipelines.training_photos import training_photos
from phicap.reports.model_card import model_card
from phicap.rerankers.consensus import consensus_file
from phicap.runs import folder as files
from phicap.runs.archive import CARD, copy_files, model_files, pack
from phicap.runs.folder import RunFolder
from phicap.runs.terms import terms_of
from phicap.utils.files import read_json, write_bytes, write_json
from phicap.utils.new_folder import filling, require_folder_name, users_entries
from phicap.utils.settings import flatten, with_values

RECORDED = (
    *("format_version", "encoder", "channels", "plugins", "members"),
    *("trained_encoder", "calibration", "data", "inputs", "fine_tuned"),
)
NAMES_OF_MODELS = ("encoder.name", "model.lm", "chunker.model")

log = logging.getLogger(__name__)


def export(path: Path, into: Path) -> None:
    """Writes a `.zip` file, or else fills a new or empty folder."""
    target = into.resolve()  # Otherwise `new/../kept.zip` would seem to be free.
    is_archive = into.suffix.lower() == ".zip" and not target.is_dir()
    if target.exists() and (not target.is_dir() or users_entries(target)):
        raise PhicapError(f"{into} is there already. Choose another name.")
    if not is_archive:
        require_folder_name(into, "FILE.zip, or a folder")
    run = TrainedRun.load(path, {"device": "cpu"})
    if (run.stored.path / files.PROBE).exists() and run.stored.encoder().checksum != FOREIGN:
        run.encoder()  # The check of given features needs the photos, so it cannot go along.
    if not is_archive:
        with filling(into, last=files.RECORD) as scratch:
            _write(run, scratch)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as place:
        _write(run, Path(place))
        pack(Path(place), target)


def _write(run: TrainedRun, into: Path) -> None:
    stored, copy = run.stored, RunFolder(into)
    consensus = consensus_file(stored, run.search).name if run.search.needs_consensus else None
    unused = {files.NEIGHBOURS, files.REGRESSION} - {consensus}
    copy_files(stored.path, [x for x in model_files(stored.path) if x.name not in unused], into)
    record = {key: entry for key, entry in stored.record().items() if key in RECORDED}
    record["encoder"]["name"] = _without_folders(record["encoder"]["name"])
    record |= {"phicap": __version__, "finished": True, "exported": True}
    record["terms"] = terms_of(run.folder)
    write_json(into / files.RECORD, record)
    for folder in {copy, *copy.members()}:
        folder.write_config(_without_paths(folder.config()))
    if trained_on := training_photos(run.folder):
        trained_on.write(copy)
    of_source = strip_for_export(copy)

    needs = {"the encoder": run.config["encoder"]["weights"] and "encoder.weights=FILE"}
    for key, given in (("encoder.name", "encoder.weights"), ("model.lm", "model.lm")):
        if (name := flatten(run.config).get(key)) and _without_folders(name) != name:
            needs[_without_folders(name)] = f"{given}=FOLDER"
    notes = [
        f"It needs the weights of {x}, which are not included: {y}." for x, y in needs.items() if y
    ]
    if consensus == files.NEIGHBOURS:
        notes.append("It holds its training captions, for search.consensus.")
    notes += of_source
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
    # A plug-in may keep a path in a key that is plain text.
    absolute = [
        key for key, value in typed.items() if isinstance(value, str) and os.path.isabs(value)
    ]
    names = [key for key in NAMES_OF_MODELS if typed.get(key)]
    changes |= {key: _without_folders(typed[key]) for key in absolute + names}
    return with_values(config, changes | {"data.also": [], "loggers": [], "device": "auto"})


def _without_folders(name: str) -> str:
    """A model's name on the hub stays whole."""
    return Path(name).name if os.path.isabs(name) or os.path.isdir(name) else name
