"""Describes what a job ran, and on what, for one entry of a run's `starts`."""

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
    return next((found.version for found in metadata.distributions(name=package)), None)


def _own_commit() -> str | None:
    """Returns the commit that phicap runs from, in a checkout or as pip installed it from git."""
    source = Path(phicap.__file__)
    # The file must be tracked, or an environment in the user's repository would pass for phicap's.
    if _git(source.parent, "ls-files", source.name):
        return _commit(source.parent)
    installs = metadata.distributions(name="phicap")
    origins = (install.read_text("direct_url.json") for install in installs)
    origin = json.loads(next(origins, None) or "{}")
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit


def _commit(folder: Path) -> str | None:
    """Returns the folder's commit, with `-dirty` added if tracked files differ from it."""
    commit = _git(folder, "rev-parse", "HEAD")
    changed = commit and _git(folder, "status", "--porcelain", "--untracked-files=no")
    return f"{commit}-dirty" if changed else commit


def _git(folder: Path, *arguments: str) -> str | None:
    """Returns what git prints, or None outside a repository or without git."""
    command = ["git", "--no-optional-locks", *arguments]  # Twenty jobs may ask at once.
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).strip()
