"""Stanford CoreNLP 3.6.0, which SPICE parses with and pycocoevalcap does not ship."""

import logging
import shutil
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from phicap.errors import first_line
from phicap.metrics.java import MetricError
from phicap.utils.files import cache_folder, replacing

RELEASE = "stanford-corenlp-full-2015-12-09"
URL = f"https://nlp.stanford.edu/software/{RELEASE}.zip"
JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
SILENT_SECONDS = 60

log = logging.getLogger(__name__)


def corenlp_jars(library: Path) -> list[Path]:
    """Returns the paths of CoreNLP's jars, and downloads them to the cache if need be.

    `library` is the folder where pycocoevalcap keeps its own download. It is tried first.
    """
    if all((library / name).is_file() for name in JARS):
        return [library / name for name in JARS]
    folder = cache_folder("corenlp")
    jars = [folder / name for name in JARS]
    if not all(jar.is_file() for jar in jars):
        log.info("Downloading CoreNLP 3.6.0 for SPICE, once. It is about 400 MB.")
        try:
            _download(jars)
        except (OSError, HTTPException, BadZipFile, KeyError) as error:
            raise MetricError(
                f"CoreNLP did not download ({first_line(error)}). "
                f"Put {' and '.join(JARS)} from {URL} into {folder}"
            ) from error
    return jars


def _download(jars: list[Path]) -> None:
    with tempfile.TemporaryFile(dir=jars[0].parent) as file:
        with urllib.request.urlopen(URL, timeout=SILENT_SECONDS) as response:
            shutil.copyfileobj(response, file)
        with ZipFile(file) as archive:
            for jar in jars:
                with replacing(jar) as scratch:
                    scratch.write_bytes(archive.read(f"{RELEASE}/{jar.name}"))
