"""What a job ran, and on what: one entry of a run's `starts`."""

import json
import os
import platform
import shlex
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import phicap
from phicap.utils import ranks

PACKAGES = "torch torchvision numpy pillow timm transformers nltk pycocoevalcap hydra-core".split()


def describe_start(command: Sequence[str], device: torch.device, precision: str) -> dict[str, Any]:
    versions = {"phicap": phicap.__version__, "python": platform.python_version()}
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(command),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": precision,
        "ranks": ranks.size(),
        "threads": torch.get_num_threads(),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "versions": versions | {name: _version(name) for name in PACKAGES},
        "git": {"phicap": _own_commit(), "working_folder": _commit(Path.cwd())},
    }


def _version(package: str) -> str | None:
    return next((each.version for each in metadata.distributions(name=package)), None)


def _own_commit() -> str | None:
    """Of the checkout that phicap runs from, or that pip installed it from by a git address."""
    source = Path(phicap.__file__)
    # Tracked, or an environment inside the user's own repository would pass for a checkout.
    if _git(source.parent, "ls-files", source.name):
        return _commit(source.parent)
    origins = (each.read_text("direct_url.json") for each in metadata.distributions(name="phicap"))
    commit: str | None = (
        json.loads(next(origins, None) or "{}").get("vcs_info", {}).get("commit_id")
    )
    return commit


def _commit(folder: Path) -> str | None:
    """It ends in `-dirty` if tracked files differ from it."""
    commit = _git(folder, "rev-parse", "HEAD")
    changed = commit and _git(folder, "status", "--porcelain", "--untracked-files=no")
    return f"{commit}-dirty" if changed else commit


def _git(folder: Path, *arguments: str) -> str | None:
    """None outside a repository, or without git."""
    command = ["git", "--no-optional-locks", *arguments]  # Twenty jobs may ask at once.
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).strip()
