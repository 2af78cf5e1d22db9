"""Finding Stanford CoreNLP 3.6.0, which is SPICE's parser and the phi-LSTM paper's.

It is under the GPL, so phicap runs it as a program and never ships it.
"""

import logging
import shlex
import shutil
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pycocoevalcap.spice

from phicap.errors import first_line
from phicap.utils.files import cache_folder, replacing
from phicap.utils.java import JavaError

RELEASE = "stanford-corenlp-full-2015-12-09"
URL = f"https://nlp.stanford.edu/software/{RELEASE}.zip"
JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
ARTIFACT = "edu.stanford.nlp:stanford-corenlp:3.6.0"
SILENT_SECONDS = 60
SPICE_HOME = Path(pycocoevalcap.spice.__path__[0])

log = logging.getLogger(__name__)


def class_path() -> list[Path]:
    """Returns CoreNLP's jars, and SPICE's, whose manifest names the libraries that both need."""
    return [*corenlp_jars(), SPICE_HOME / "spice-1.0.jar"]


def corenlp_jars() -> list[Path]:
    """Returns the paths of CoreNLP's jars, and downloads them to the cache if need be."""
    library = SPICE_HOME / "lib"  # pycocoevalcap keeps its own download here.
    if all((library / name).is_file() for name in JARS):
        return [library / name for name in JARS]
    folder = cache_folder("corenlp")
    jars = [folder / name for name in JARS]
    if not all(jar.is_file() for jar in jars):
        log.info("Downloading CoreNLP 3.6.0, once. It is about 400 MB.")
        try:
            _download(jars)
        except (OSError, HTTPException, BadZipFile, KeyError) as error:
            raise JavaError(
                f"CoreNLP did not download ({first_line(error)}). {_how_to_fetch(folder)}"
            ) from error
    return jars


def _how_to_fetch(folder: Path) -> str:
    quoted = shlex.quote(str(folder))
    commands = [
        f"mvn dependency:copy -Dartifact={artifact} -DoutputDirectory={quoted}"
        for artifact in (ARTIFACT, f"{ARTIFACT}:jar:models")
    ]
    return (
        f"Maven can fetch it instead:\n  {commands[0]}\n  {commands[1]}\n"
        f"Or put {' and '.join(JARS)} from {URL} into {folder}"
    )


def _download(jars: list[Path]) -> None:
    with tempfile.TemporaryFile(dir=jars[0].parent) as file:
        with urllib.request.urlopen(URL, timeout=SILENT_SECONDS) as response:
            shutil.copyfileobj(response, file)
        with ZipFile(file) as archive:
            for jar in jars:
                with replacing(jar) as scratch:
                    scratch.write_bytes(archive.read(f"{RELEASE}/{jar.name}"))
