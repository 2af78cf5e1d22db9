"""Finds what `--run` names: a run's folder, or the files of a captioner from the hub."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from phicap.errors import PhicapError
from phicap.inputs.hub_files import CONFIGS, HubModel, snapshot_with
from phicap.runs.archive import MODEL_FILES, copy_files, model_files, unpack
from phicap.runs.folder import RECORD, RunFolder, runs_in
from phicap.runs.shipped import SHIPPED
from phicap.runs.upgrade import REMOVED_MODELS
from phicap.utils.files import cache_folder, cache_key, making_folder

HUB = "hf:"
Found = Path | HubModel

log = logging.getLogger(__name__)


def run_path(run: str | os.PathLike[str]) -> Path:
    """Returns the folder of a named run, for work that a captioner from the hub cannot do."""
    found = find_model(run)
    if isinstance(found, HubModel):
        raise PhicapError(
            f"{hub_name(found)} is no run of phicap's. It only writes captions, and cannot be "
            "trained or exported. To share it, give its own name or folder."
        )
    return found


def find_model(run: str | os.PathLike[str]) -> Found:
    """Returns what a name stands for. A user's own folder wins over a shipped model's name."""
    path = Path(run).expanduser()
    if RunFolder(path).started:
        if run in SHIPPED:
            log.warning("Taking the run in ./%s, and not phicap's model of that name.", run)
        return path
    if isinstance(run, str) and run in SHIPPED:
        return SHIPPED[run]
    if run in REMOVED_MODELS and not path.exists():
        raise PhicapError(
            f"phicap no longer ships `{run}`. Use `everyday`, or name the folder "
            f"src/phicap/bundled/photo_model of a checkout of commit {REMOVED_MODELS[str(run)]}."
        )
    if (name := os.fspath(run)).startswith(HUB):
        name = name.removeprefix(HUB)
        return find_model(name) if Path(name).expanduser().exists() else _from_hub(name)
    if path.is_file() and path.suffix.lower() == ".zip":
        return unpack(path)
    if (path / CONFIGS[0]).is_file():
        return HubModel.find(str(path), "--run")
    return path


def runs_named(names: Sequence[str]) -> tuple[dict[str, Found], bool]:
    """Returns the models by name, with each sweep's runs, and whether just one was named."""
    runs: dict[str, Found] = {}
    has_sweep = False
    for name in names:
        found = find_model(name)
        if isinstance(found, Path) and _is_sweep(found):
            runs |= {str(run): run for run in runs_in(found)}
            has_sweep = True
        else:
            runs[name] = found
    return runs, len(runs) == 1 and not has_sweep


def hub_name(files: HubModel) -> str:
    """Returns how messages and reports name a captioner from the hub, with no folder above it."""
    return HUB + (files.name if files.revision else Path(files.source).name)


def names_a_model(name: str | os.PathLike[str]) -> bool:
    """Says whether this names a model that is not a folder which `train` wrote."""
    path = Path(name).expanduser()
    if RunFolder(path).started:
        return RunFolder(path).exported
    is_named = (name in SHIPPED and not path.exists()) or os.fspath(name).startswith(HUB)
    return is_named or path.suffix.lower() == ".zip" or (path / CONFIGS[0]).is_file()


def _is_sweep(path: Path) -> bool:
    return not RunFolder(path).started and any(path.glob(f"**/{RECORD}"))


def _from_hub(named: str) -> Found:
    """Fetches a repository, which holds an exported run or else a model of transformers."""
    name, _, revision = named.partition("@")
    if not (snapshot := snapshot_with(name, revision or None, RECORD, MODEL_FILES)):
        return _hub_captioner(HubModel.find(name, "--run", revision or None))
    folder = cache_folder("runs") / cache_key(name, snapshot.name)
    if not folder.exists():
        with making_folder(folder) as scratch:  # Results are written beside the model.
            copy_files(snapshot, model_files(snapshot), scratch)
            RunFolder(scratch).note(name=HUB + name)
    return folder


def _hub_captioner(files: HubModel) -> HubModel:
    if not (files.folder / CONFIGS[0]).is_file():
        raise PhicapError(
            f"{hub_name(files)} holds neither an exported run nor a model of transformers."
        )
    return files
