"""Joining finished runs into one run folder that captions with all their weights."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phicap import __version__
from phicap.errors import PhicapError
from phicap.inference.trained import TrainedRun
from phicap.models.ensemble import Ensemble
from phicap.models.registry import parse_model
from phicap.runs import folder as files
from phicap.runs.folder import RunFolder, runs_in
from phicap.utils.files import write_json
from phicap.utils.settings import with_values
from phicap.utils.tensors import tensors_checksum


def make_ensemble(paths: Sequence[Path], into: Path) -> int:
    """Returns how many members it has. The first run's search becomes the ensemble's."""
    found = {path.resolve(): path for named in paths for path in runs_in(named)}
    runs = [RunFolder(path).kept for path in found.values()]
    for run in runs:  # Names one that is unfinished or damaged, or whose model cannot join.
        Ensemble(TrainedRun.load(run.path, {"device": "cpu"}).members)
    if len(runs) < 2:
        raise PhicapError(f"An ensemble needs two runs or more, but got {len(runs)}.")
    members, first = [member for run in runs for member in run.members()], runs[0]
    agreed = _must_agree(first)
    for run in runs[1:]:
        if what := next((x for x, y in _must_agree(run).items() if y != agreed.get(x)), None):
            raise PhicapError(f"{first.path} and {run.path} cannot join: they differ in {what}.")

    ensemble = RunFolder(into)
    if ensemble.started or not ensemble.vacant:
        raise PhicapError(f"{into} holds a run or its files already. Choose another folder.")
    for at, member in enumerate(members):
        (place := ensemble.member(at).path).mkdir(parents=True)
        for name in (files.CONFIG, files.WEIGHTS):
            shutil.copyfile(member.path / name, place / name)
    for name in (
        files.VOCABULARY,
        files.PROBE,
        files.NEIGHBOURS,
        files.REGRESSION,
        files.ENCODER_WEIGHTS,
    ):
        if (first.path / name).exists():
            shutil.copyfile(first.path / name, into / name)
    if (first.path / files.SWELL).exists():
        shutil.copytree(first.path / files.SWELL, into / files.SWELL)
    if all(trained_on := [run.trained_on() for run in runs]):
        ensemble.write_trained_on({digest for each in trained_on for digest in each or ()})
    ensemble.write_config(with_values(first.config(), {"run_dir": str(into.resolve())}))
    shared = "encoder", "data", "inputs", "swell", "channels", "plugins", "trained_encoder"
    record = {key: entry for key, entry in first.record().items() if key in shared}
    record |= {"phicap": __version__, "finished": True, "members": len(members)}
    write_json(into / files.RECORD, {"format_version": files.FORMAT_VERSION, **record})
    return len(members)


def _must_agree(run: RunFolder) -> dict[str, Any]:
    """The members are given the same inputs, and choose among the same words."""
    config, swell = run.config(), RunFolder(run.path / files.SWELL)
    model = parse_model(config)[0]
    return {
        "their model": model.name,
        "their encoder": run.encoder().model_dump(exclude={"revision"}),
        "their encoder's trained layers": tensors_checksum(run.encoder_weights()),
        "their vocabulary": run.vocabulary().words,
        "their tokenizer": run.vocabulary().tokenize,
        "model.attention or model.attention_grid": "patches" in model.needs and model.grid,
        "model.max_length": getattr(model, "max_length", None),
        "data.shuffle_features": config["data"].get("shuffle_features"),
        "data.phrases": config["data"].get("phrases"),
        "their swell. Train them with the same model.swell.reuse": swell.path.exists()
        and tensors_checksum(swell.weights()),
    }
