"""A run folder's files. `docs/runs.md` describes the format."""

import logging
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import Timeout
from torch import Tensor, nn

from phicap import __version__
from phicap.errors import PhicapError, first_line
from phicap.inputs.identity import EncoderIdentity
from phicap.runs.upgrade import UpgradedRun, is_inside_a_run, upgraded_run, with_added_keys
from phicap.text.vocabulary import TextSettings, Vocabulary
from phicap.utils.files import (
    SCRATCH,
    job_lock,
    parse_json,
    read_json,
    read_text,
    write_bytes,
    write_json,
)
from phicap.utils.new_folder import UNFINISHED
from phicap.utils.registry import plugins
from phicap.utils.settings import parse_settings, parse_yaml
from phicap.utils.tensors import DAMAGE, read_tensors, tensors_checksum, write_tensors

FORMAT_VERSION = 2
"""A new format raises this, adds to `upgrade.py`, and adds runs to `tests/runs/stored/`, where none
is ever regenerated. A new config key goes into `configs/migrations.yaml`."""
RUNS = Path("runs")
RECORD = "run.json"
CONFIG = "config.yaml"
VOCABULARY = "vocabulary.json"
WEIGHTS = "weights.safetensors"
HISTORY = "history.jsonl"
STEPS = "steps.jsonl"
TENSORBOARD = "tensorboard"
ENCODER_WEIGHTS = "encoder.safetensors"
PROBE = "probe.json"
TRAINED_ON = "trained_on.json"
IDENTITIES = "trained_on.safetensors"
RESUME = "resume"
SOURCE = "swell"  # This folder holds the source of the inputs, if the run has trained one.
MEMBERS = "members"
NEIGHBOURS = "neighbours.safetensors"
REGRESSION = "consensus.safetensors"
PARENTS_REGRESSION = "parent_consensus.safetensors"
STYLE = "style.safetensors"
SELF_CRITICAL = "self_critical"
# The names that `eval` gives its files. A user's own, such as `captions-test-edited.json`, differ.
RESULTS_NAME = re.compile(r"(captions|metrics)-(train|val|test)(-[\w.]+=.*)?\.json")
# Where a run lies, and how it is fitted to a machine, do not make it another run.
PLACE_KEYS = (
    *("run_dir", "device", "metrics", "train.checkpoint_minutes"),
    *("encoder.batch_size", "search.beams_per_batch", "train.workers", "loggers"),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    loggers: tuple[Callable[[Mapping[str, float], str, int], None], ...] = ()
    """While the run trains, these get its curves too."""

    @property
    def name(self) -> str:
        """Returns the run's path or, for a run in the cache, the name that the user gave."""
        return str(self.record().get("name", self.path))

    @property
    def exported(self) -> bool:
        """Says whether it is a model alone, from `export` or the hub, without its data."""
        return "exported" in self.record()

    @property
    def kept(self) -> "RunFolder":
        """Returns the folder of the model that the run captions with."""
        path = self._opened().model_path if self.started else self.path
        return self if path == self.path else RunFolder(path)

    @property
    def started(self) -> bool:
        return (self.path / RECORD).is_file()

    @property
    def finished(self) -> bool:
        return self.started and bool(self.record().get("finished"))

    @property
    def has_model(self) -> bool:
        """Says whether the run can caption."""
        return self.started and self._opened().has_model

    @property
    def extension(self) -> "RunFolder":
        """Returns the folder for the config of a finished run's further training."""
        return RunFolder(self.path / RESUME)

    @property
    def vacant(self) -> bool:
        """Says whether it holds nothing that a run would overwrite. A job's log may lie there."""
        names = [CONFIG, VOCABULARY, WEIGHTS, HISTORY, STEPS, TENSORBOARD, PROBE, TRAINED_ON]
        names += [SOURCE, MEMBERS, NEIGHBOURS, REGRESSION, ENCODER_WEIGHTS, IDENTITIES]
        names += [PARENTS_REGRESSION, STYLE]
        if self.path.exists() and not self.path.is_dir():
            return False
        resume = [path for path in self.path.glob(f"{RESUME}/*") if path.name != "lock"]
        has_own = any((self.path / name).exists() for name in names)
        return not (resume or has_own or self.results_files())

    def require_finished(self) -> None:
        if not self.started:
            inside = sorted(str(record.parent) for record in self.path.glob(f"*/{RECORD}"))
            cause = f"it has no {RECORD}" if self.path.is_dir() else "there is no such folder"
            fix = (
                f"Name one of the runs in it, such as {inside[0]}."
                if inside
                else ("A run is a folder that `phicap train` wrote.")
            )
            raise PhicapError(f"{self.path} is not a run: {cause}. {fix}")
        if not self.has_model:
            raise PhicapError(
                f"{self.path} has not finished training. Wait for it, or train into it to resume."
            )
        for kind, part in self.record().get("plugins", {}).items():
            if kind != "chunker" and (kind, part["name"]) not in plugins():
                fix = (
                    f"Install the package {part['package']}."
                    if part["package"]
                    else ("It was registered in Python: call `phicap.register` for it first.")
                )
                raise PhicapError(f"{self.path} needs the plug-in {kind}={part['name']}. {fix}")

    # Reading

    def config(self) -> dict[str, Any]:
        """Returns the config, with the keys that were added since it was stored."""
        return with_added_keys(self.written_config())

    def written_config(self) -> dict[str, Any]:
        try:
            config = parse_yaml(read_text(self.path / CONFIG))
        except yaml.YAMLError as error:
            raise self.damaged(CONFIG, first_line(error)) from error
        for section in ("data", "encoder", "chunker", "model", "search"):
            if not isinstance(config, dict) or not isinstance(config.get(section), dict):
                raise self.damaged(CONFIG, f"it has no `{section}` section")
        return dict(config)

    def encoder(self) -> EncoderIdentity:
        try:
            return parse_settings(EncoderIdentity, self.record().get("encoder", {}), "encoder")
        except PhicapError as error:
            raise self.damaged(RECORD, first_line(error)) from error

    def vocabulary(self) -> Vocabulary:
        words = read_json(self.path / VOCABULARY)
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise self.damaged(VOCABULARY, "it is not a list of words")
        if not (self.path / CONFIG).exists():  # A stored source has none.
            return Vocabulary(words)
        try:
            text = parse_settings(TextSettings, self.config()["text"], "text")
        except PhicapError as error:
            raise self.damaged(CONFIG, first_line(error)) from error
        return Vocabulary(words, text.tokenize)

    def weights(self, name: str = WEIGHTS) -> dict[str, Tensor]:
        try:
            weights, _ = read_tensors(self.path / name)
        except DAMAGE as error:
            raise self.damaged(name, first_line(error)) from error
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self.damaged(name, "it holds NaN or infinite numbers")
        return weights

    def encoder_weights(self) -> dict[str, Tensor]:
        """Returns those of the encoder's weights that were trained."""
        return self.weights(ENCODER_WEIGHTS) if self.record().get("trained_encoder") else {}

    def load_into(self, model: nn.Module) -> None:
        try:
            model.load_state_dict(self.weights())
        except RuntimeError as error:
            raise self.damaged(WEIGHTS, f"it does not fit {CONFIG} and {VOCABULARY}") from error

    def members(self) -> list["RunFolder"]:
        """Returns the folders whose weights it captions with: an ensemble's, or its own."""
        count = self.record().get("members", 0)
        if not isinstance(count, int) or count < 0:
            raise self.damaged(RECORD, "its entries are not as they were written")
        return list(map(self.member, range(count))) or [self]

    def member(self, at: int) -> "RunFolder":
        """Returns an ensemble member's folder, which has only a config and weights."""
        return RunFolder(self.path / MEMBERS / str(at + 1))

    def captions(self, name: str) -> Path:
        return self.path / f"captions-{name}.json"

    def results_files(self) -> list[Path]:
        return sorted(x for x in self.path.glob("*.json") if RESULTS_NAME.fullmatch(x.name))

    def weights_checksums(self) -> list[str]:
        """Returns a checksum for each member. A copied run has the same ones."""
        return [tensors_checksum(member.weights()) for member in self.kept.members()]

    def checkpoint(self, stage: str) -> Path:
        return self.path / RESUME / f"{stage}.safetensors"

    def checkpoints(self) -> list[Path]:
        return list(self.path.glob(f"{RESUME}/*.safetensors"))

    def history(self) -> list[dict[str, Any]]:
        lines = enumerate(read_text(self.path / HISTORY).splitlines(), 1)
        return [parse_json(line, self.path / HISTORY, number) for number, line in lines]

    def val_cider(self) -> float | None:
        scored = self.path / "metrics-val.json"
        cider: float | None = self.record().get("best", {}).get("val_cider")
        # With train.monitor=loss, no epoch has one. Nor does a model that lies in another folder.
        if (cider is None or self.kept != self) and scored.exists():
            cider = read_json(scored).get("cider")
        return cider

    def damaged(self, name: str, cause: str) -> PhicapError:
        return PhicapError(
            f"{self.path / name} is damaged: {cause.rstrip('.')}. Copy it again, or train again."
        )

    def record(self) -> dict[str, Any]:
        """Returns the entries of `run.json`, in today's format."""
        return self._opened().record

    def _opened(self) -> UpgradedRun:
        """Reads and checks `run.json`, and upgrades the run in memory."""
        record = read_json(self.path / RECORD)
        version = record.get("format_version") if isinstance(record, dict) else None
        if not isinstance(version, int):
            raise PhicapError(f"{self.path} is not a run: its {RECORD} has no format version.")
        if version > FORMAT_VERSION:
            raise PhicapError(
                f"{self.path} has format version {version}, and this phicap reads up to "
                f"{FORMAT_VERSION}. Upgrade phicap."
            )
        keys = "best", "data", "inputs", SOURCE, "fine_tuning", "loggers", "plugins"
        tables = [record.get(key, {}) for key in keys]
        if not all(isinstance(table, dict) for table in tables) or not all(
            isinstance(part, dict) and {"name", "package"} <= part.keys()
            for part in tables[-1].values()
        ):
            raise self.damaged(RECORD, "its entries are not as they were written")
        return upgraded_run(self.path, record | {"format_version": FORMAT_VERSION})

    # Writing

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other jobs out. The system frees the lock if this one is killed."""
        (self.path / RESUME).mkdir(parents=True, exist_ok=True)
        try:
            held = job_lock(self.path / RESUME / "lock").acquire(blocking=False)
        except Timeout as error:
            raise PhicapError(
                f"Another job is training in {self.path}. Choose another run_dir."
            ) from error
        with held:
            for place in (self.path, self.path / RESUME, self.path / SOURCE):
                for scratch in place.glob(SCRATCH.format("?" * 32)):  # Of a job that was killed.
                    scratch.unlink()
            yield

    def start(
        self, config: Mapping[str, Any], vocabulary: Vocabulary, encoder: EncoderIdentity
    ) -> None:
        """Begins a run here, and clears what an unfinished one has left."""
        names = PROBE, STEPS, NEIGHBOURS, REGRESSION, PARENTS_REGRESSION, STYLE, ENCODER_WEIGHTS
        for path in [*self.checkpoints(), *(self.path / name for name in names)]:
            path.unlink(missing_ok=True)
        shutil.rmtree(self.path / TENSORBOARD, ignore_errors=True)
        record = {"format_version": FORMAT_VERSION, "phicap": __version__, "finished": False}
        record["encoder"] = encoder.model_dump()
        write_json(self.path / RECORD, record)
        self.write_config(config)
        write_json(self.path / VOCABULARY, vocabulary.words, indent=0)
        write_bytes(self.path / HISTORY, b"")

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
        write_bytes(self.path / CONFIG, text.encode())

    def note(self, **entries: Any) -> None:
        write_json(self.path / RECORD, self.record() | entries)

    def write_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Stores the weights, and removes the results of any others that the run had before."""
        path = self.path / WEIGHTS
        try:
            is_other = tensors_checksum(read_tensors(path)[0]) != tensors_checksum(weights)
        except DAMAGE:
            is_other = path.exists()
        if is_other:
            for stale in self.results_files():
                stale.unlink()
                log.info("Removed %s, which was of the earlier weights.", stale)
        write_tensors(path, weights)


def new_folder(label: str) -> Path:
    """Makes a folder under `runs/` that is no other job's, even if they start together."""
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}-{label}"
    RUNS.mkdir(exist_ok=True)
    path, number = RUNS / stem, 1
    while True:
        try:
            path.mkdir()
        except FileExistsError:
            number += 1
            path = RUNS / f"{stem}-{number}"
        else:
            return path


def runs_in(path: Path) -> list[Path]:
    """Returns the run itself, or a sweep's runs."""
    if not path.exists():
        raise PhicapError(f"There is no run or sweep at {path}.")
    if RunFolder(path).started:
        return [path]
    runs = _runs_below(path)
    if not runs:
        raise PhicapError(f"{path} is not a run, and holds none.")
    # A sweep's job 10 comes after its job 9.
    return sorted(
        runs, key=lambda run: [part.zfill(9) if part.isdigit() else part for part in run.parts]
    )


def _runs_below(path: Path) -> list[Path]:
    runs = (x.parent for x in path.glob(f"**/{RECORD}") if x.parent.name != UNFINISHED)
    return [run for run in runs if not is_inside_a_run(run)]


def newest_run() -> Path:
    for run in sorted(_runs_below(RUNS), key=lambda run: -(run / RECORD).stat().st_mtime_ns):
        if RunFolder(run).has_model:
            return run
    raise PhicapError(f"There is no finished run under {RUNS}/. Name one, or run `phicap train`.")
