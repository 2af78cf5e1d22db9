"""Keeps a long job's verdicts, block by block, so that the job goes on after it is killed."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from phicap.checking.eyes import Eyes
from phicap.checking.lexicon import FOLDER
from phicap.data.digests import digest
from phicap.inputs.cache import encoder_key
from phicap.text.checked import CheckedCaption
from phicap.utils.files import cache_folder, cache_key, read_cached, sha256_of, write_bytes
from phicap.utils.kept import source_digest

Block = Sequence[tuple[Path, str]]
"""Photos, each with one caption."""
Verdicts = dict[int, CheckedCaption]
"""A block's verdicts by their places in it. A caption whose photo has failed has none."""
STORED = TypeAdapter(Verdicts)


class VerdictCache:
    def __init__(self, eyes: Eyes, options: object) -> None:
        """`options` are all else that decides a verdict."""
        learned = [sha256_of(file) for file in sorted(FOLDER.iterdir())]
        encoders = encoder_key(eyes.detector), encoder_key(eyes.matcher)
        code = source_digest("checking", "chunking", "text")
        self._key = cache_key(learned, encoders, code, options)

    def file_of(self, block: Block) -> Path:
        digests = {photo: (digest(photo) or b"").hex() for photo, _ in block}
        key = cache_key(self._key, [(digests[photo], caption) for photo, caption in block])
        return cache_folder("verdicts") / f"{key}.json"


def read_verdicts(file: Path) -> Verdicts:
    return read_cached(file, STORED.validate_python) if file.exists() else {}


def write_verdicts(file: Path, verdicts: Verdicts) -> None:
    write_bytes(file, json.dumps(STORED.dump_python(verdicts)).encode())
