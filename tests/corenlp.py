"""CoreNLP's real jars, for the tests that need them. No test downloads them."""

import shutil

import pytest

from phicap.utils import corenlp
from phicap.utils.files import cache_folder, cache_root

# This is read on import, before the tests get a cache of their own.
FOLDER = cache_root() / "corenlp"
needs_corenlp = pytest.mark.skipif(
    not (shutil.which("java") and all((FOLDER / jar).is_file() for jar in corenlp.JARS)),
    reason=f"needs Java, and CoreNLP's jars in {FOLDER}: see .ci/run",
)


def link_jars():
    for jar in corenlp.JARS:
        if not (link := cache_folder("corenlp") / jar).exists():
            link.symlink_to(FOLDER / jar)
