"""From what `--run` names to a run folder. Where that is no run yet, the cache gets one for it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from phicap import __version__
from phicap.errors import PhicapError
from phicap.inputs.hub_files import CONFIGS, HubModel, snapshot_with
from phicap.inputs.identity import FOREIGN, EncoderIdentity, Preprocessing
from phicap.runs.archive import MODEL_FILES, copy_files, model_files, unpack
from phicap.runs.folder import FORMAT_VERSION, RECORD, VOCABULARY, RunFolder, runs_in
from phicap.runs.shipped import SHIPPED
from phicap.runs.upgrade import REMOVED_MODELS
from phicap.utils.files import cache_folder, cache_key, making_folder, write_json
from phicap.utils.settings import flatten, read_config, with_values

HUB = "hf:"

log = logging.getLogger(__name__)


def run_path(run: str | os.PathLike[str]) -> Path:
    """Returns the folder of a named run. A user's own folder wins over a shipped model's name."""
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
        return run_path(name) if Path(name).expanduser().exists() else _from_hub(name)
    if path.is_file() and path.suffix.lower() == ".zip":
        return unpack(path)
    if (path / CONFIGS[0]).is_file():
        return _as_run(HubModel.find(str(path), "--run"))
    return path


def runs_named(names: Sequence[str]) -> tuple[dict[str, Path], bool]:
    """Returns the runs by name, with each sweep's, and whether just one run was named."""
    runs, has_sweep = dict[str, Path](), False
    for name in names:
        path = run_path(name)
        is_sweep = not RunFolder(path).started and any(path.glob(f"**/{RECORD}"))
        runs |= {str(run): run for run in runs_in(path)} if is_sweep else {name: path}
        has_sweep |= is_sweep
    return runs, len(runs) == 1 and not has_sweep


def names_a_model(name: str | os.PathLike[str]) -> bool:
    """Says whether this names a model that is not a folder which `train` wrote."""
    path = Path(name).expanduser()
    if RunFolder(path).started:
        return RunFolder(path).exported
    is_named = (name in SHIPPED and not path.exists()) or os.fspath(name).startswith(HUB)
    return is_named or path.suffix.lower() == ".zip" or (path / CONFIGS[0]).is_file()


def _from_hub(named: str) -> Path:
    """Fetches a repository, which holds an exported run or else a model of transformers."""
    name, _, revision = named.partition("@")
    if not (snapshot := snapshot_with(name, revision or None, RECORD, MODEL_FILES)):
        return _as_run(HubModel.find(name, "--run", revision or None))
    folder = cache_folder("runs") / cache_key(name, snapshot.name)
    if not folder.exists():
        with making_folder(folder) as scratch:  # Results are written beside the model.
            copy_files(snapshot, model_files(snapshot), scratch)
            RunFolder(scratch).note(name=HUB + name)
    return folder


def _as_run(files: HubModel) -> Path:
    """Returns a folder for a hub model's results. It has no weights, and its config names it."""
    own = read_config("model/hub") | {"data": {"name": "custom", "root": None}}
    config = {
        key: x for key, x in read_config("config").items() if key not in ("defaults", "hydra")
    }
    keys = {"model.source": files.source, "model.revision": files.revision}
    keys |= {"encoder.name": "external", "chunker.name": "builtin"}
    config = with_values(config, flatten(own) | keys)
    name = HUB + (files.name if files.revision else Path(files.source).name)
    if not (files.folder / CONFIGS[0]).is_file():
        raise PhicapError(f"{name} holds neither an exported run nor a model of transformers.")
    if not (folder := cache_folder("runs") / cache_key(config, files.checksum)).exists():
        unused = Preprocessing(size=1, mean=(0, 0, 0), std=(1, 1, 1))
        encoder = EncoderIdentity(name="external", checksum=FOREIGN, width=1, preprocessing=unused)
        record = {"format_version": FORMAT_VERSION, "phicap": __version__, "finished": True}
        record |= {"name": name, "exported": True, "encoder": encoder.model_dump(), "channels": 0}
        with making_folder(folder) as scratch:
            write_json(scratch / RECORD, record)
            write_json(scratch / VOCABULARY, [])
            RunFolder(scratch).write_config(config)
            RunFolder(scratch).write_weights({})
    return folder
