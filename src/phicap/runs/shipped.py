"""The runs that come with phicap, by their names."""

import logging
import os
from pathlib import Path

from phicap.runs.folder import RunFolder
from phicap.utils.files import BUNDLED

EVERYDAY, PHOTO_MODEL = BUNDLED / "everyday", BUNDLED / "photo_model"
SHIPPED = {"everyday": EVERYDAY, "bundled": PHOTO_MODEL}

log = logging.getLogger(__name__)


def run_path(run: str | os.PathLike[str]) -> Path:
    """A user's own run keeps a name that it had before a shipped one took it."""
    if not isinstance(run, str) or run not in SHIPPED:
        return Path(run).expanduser()
    if RunFolder(Path(run)).started:
        log.warning("Taking the run in ./%s, and not phicap's model of that name.", run)
        return Path(run)
    return SHIPPED[run]
