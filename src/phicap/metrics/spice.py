"""SPICE, with the sub-scores of the phi-LSTM paper's Table III, through pycocoevalcap's jar.

pycocoevalcap's own wrapper writes into site-packages, and fails on Java 15 or newer.
"""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycocoevalcap.spice.spice as wrapper
from numpy.typing import NDArray

from phicap.metrics import SPICE_SCORES
from phicap.metrics.corenlp import corenlp_jars
from phicap.metrics.java import java
from phicap.utils.files import BUNDLED, write_json

START_SECONDS = 300.0
SECONDS_PER_CAPTION = 0.5
LAST_WITH_JAVASCRIPT = 14  # The jar's own main class needs Java's JavaScript engine.
# The jar's output has each score under two keys: a kind of tuple, and a measure. All scores but
# these three are the F-score of one kind of tuple.
OVERALL = {"spice": ("All", "f"), "spice_precision": ("All", "pr"), "spice_recall": ("All", "re")}
PLACES = [OVERALL.get(key, (key.removeprefix("spice_").title(), "f")) for key in SPICE_SCORES]


def spice_scores(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> NDArray[np.float64]:
    """Returns a row of `SPICE_SCORES` for each tokenized caption.

    A score is NaN where the caption's references have no tuple of that kind.
    """
    home = Path(wrapper.__file__).parent
    seconds = START_SECONDS + SECONDS_PER_CAPTION * (len(captions) + sum(map(len, references)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        has_javascript = _java_version(folder) <= LAST_WITH_JAVASCRIPT
        main = "edu.anu.spice.SpiceScorer" if has_javascript else BUNDLED / "SpiceToJson.java"
        # The jar's manifest names its other libraries.
        jars = os.pathsep.join(map(str, [*corenlp_jars(home / "lib"), home / wrapper.SPICE_JAR]))
        pairs = enumerate(zip(captions, references, strict=True))
        items = [{"image_id": n, "test": caption, "refs": texts} for n, (caption, texts) in pairs]
        write_json(folder / "in.json", items, indent=None)
        options = ["in.json", "-out", "out.json", "-subset", "-silent"]
        with java(["-Xmx8G", "-cp", jars, main, *options], folder, seconds) as (_, output):
            output.read()
            if not (folder / "out.json").exists():
                raise ValueError("it wrote no scores")
            scored = json.loads((folder / "out.json").read_bytes())
    return np.array(
        [[item["scores"][kind][name] for kind, name in PLACES] for item in scored], float
    )


def _java_version(folder: Path) -> int:
    """Returns the major version of the Java that is on the PATH."""
    with java(["--version"], folder, START_SECONDS) as (_, output):
        version = re.search(r"^\S+ (\d+)", output.read(), re.MULTILINE)
    return int(version[1]) if version else 8  # Java 8 knows only `-version`.
