"""Joining finished runs into one run folder that captions with all their weights."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phicap import __version__
from phicap.errors import PhicapError
from phicap.inference.registry import shared_of_source
from phicap.inference.trained import TrainedRun
from phicap.models.ensemble import Ensemble
from phicap.models.registry import parse_model
from phicap.pipelines.training_photos import training_photos
from phicap.runs import folder as files
from phicap.runs.folder import RunFolder, runs_in
from phicap.runs.terms import terms_of
from phicap.runs.trained_on import TrainedOn
from phicap.utils.files import write_json
from phicap.utils.new_folder import filling, require_folder_name, users_entries
from phicap.utils.settings import with_values
from phicap.utils.tensors import tensors_checksum

# The ensemble takes these files, and these entries of the record, from its first run.
SHARED_FILES = (
    *(files.VOCABULARY, files.PROBE, files.NEIGHBOURS, files.REGRESSION, files.ENCODER_WEIGHTS),
    *(files.PARENTS_REGRESSION, files.STYLE),
)
SHARED_ENTRIES = (
    *("encoder", "data", "inputs", files.SOURCE),
    *("channels", "plugins", "trained_encoder", "fine_tuned"),
)

log = logging.getLogger(__name__)


def make_ensemble(paths: Sequence[Path], into: Path) -> int:
    """Returns how many members it has. The first run's search becomes the ensemble's."""
    _require_free(into)
    found = {path.resolve(): path for named in paths for path in runs_in(named)}
    named = [RunFolder(path) for path in found.values()]
    runs = [run.kept for run in named]
    for run in runs:  # Names one that is unfinished or damaged, or whose model cannot join.
        Ensemble(TrainedRun.load(run.path, {"device": "cpu"}).members)
    if len(runs) < 2:
        raise PhicapError(f"An ensemble needs two runs or more, but got {len(runs)}.")
    _require_alike(runs)
    members = _distinct_members(runs)
    with filling(into, last=files.RECORD) as scratch:
        ensemble = RunFolder(scratch)
        _copy_model(runs[0], members, ensemble)
        ensemble.write_config(with_values(runs[0].config(), {"run_dir": str(into.resolve())}))
        if all(trained_on := [training_photos(run) for run in named]):
            TrainedOn.joined(trained_on).write(ensemble)
        record = {key: entry for key, entry in runs[0].record().items() if key in SHARED_ENTRIES}
        record |= {"phicap": __version__, "finished": True, "members": len(members)}
        if (scratch / files.PARENTS_REGRESSION).exists():  # That is what it was calibrated on.
            record["calibration"] = runs[0].record().get("calibration")
        record["terms"] = sorted({name for run in named for name in terms_of(run)})
        write_json(scratch / files.RECORD, {"format_version": files.FORMAT_VERSION, **record})
    return len(members)


def _require_free(into: Path) -> None:
    """A job's log may lie there. A run inside it would be hidden behind the ensemble."""
    require_folder_name(into, "a folder, which `phicap export` can pack")
    names = users_entries(into)
    has_runs = any(any((into / name).glob(f"**/{files.RECORD}")) for name in names)
    is_taken = bool(names) and (RunFolder(into).started or not RunFolder(into).vacant)
    if into.is_file() or has_runs or is_taken:
        raise PhicapError(f"{into} holds a run or its files already. Choose another folder.")


def _require_alike(runs: Sequence[RunFolder]) -> None:
    first, agreed = runs[0], _must_agree(runs[0])
    for run in runs[1:]:
        differences = [what for what, value in _must_agree(run).items() if value != agreed[what]]
        if not first.encoder().same_as(run.encoder()):
            differences.insert(0, "their encoder")
        if differences:
            raise PhicapError(
                f"{first.path} and {run.path} cannot join: they differ in {differences[0]}."
            )


def _distinct_members(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """A copied run, or an earlier ensemble of the same runs, adds no model."""
    members: dict[str, RunFolder] = {}
    for run in runs:
        for checksum, member in zip(run.weights_checksums(), run.members(), strict=True):
            if (first := members.setdefault(checksum, member)) is not member:
                log.warning("%s has the weights of %s, and is left out.", member.path, first.path)
    return list(members.values())


def _copy_model(first: RunFolder, members: Sequence[RunFolder], ensemble: RunFolder) -> None:
    for at, member in enumerate(members):
        (place := ensemble.member(at).path).mkdir(parents=True)
        for name in (files.CONFIG, files.WEIGHTS):
            shutil.copyfile(member.path / name, place / name)
    for name in SHARED_FILES:
        if (first.path / name).exists():
            shutil.copyfile(first.path / name, ensemble.path / name)
    if (first.path / files.SOURCE).exists():
        shutil.copytree(first.path / files.SOURCE, ensemble.path / files.SOURCE)


def _must_agree(run: RunFolder) -> dict[str, Any]:
    """The members are given the same inputs, and choose among the same words."""
    config = run.config()
    model = parse_model(config)[0]
    return {
        "their model": model.name,
        "their encoder's trained layers": tensors_checksum(run.encoder_weights()),
        "their vocabulary": run.vocabulary().words,
        "their tokenizer": run.vocabulary().tokenize,
        "model.attention or model.attention_grid": "patches" in model.needs and model.grid,
        "model.max_length": getattr(model, "max_length", None),
        "model.word_indicator": getattr(model, "word_indicator", None),
        "data.shuffle_features": config["data"].get("shuffle_features"),
        "data.phrases": config["data"].get("phrases"),
        **shared_of_source(run),
    }
