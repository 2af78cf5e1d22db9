"""SPICE, with the sub-scores of the phi-LSTM paper's Table III, through pycocoevalcap's jar.

pycocoevalcap's own wrapper writes into site-packages, and fails on Java 15 or newer.
"""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phicap.metrics import SPICE_SCORES
from phicap.utils.corenlp import JARS, class_path
from phicap.utils.files import BUNDLED, cache_folder, cache_key, read_cached, write_json
from phicap.utils.java import java

START_SECONDS = 300.0
SECONDS_PER_CAPTION = 0.5
FIRST_TO_RUN_SOURCE = 11  # An older Java runs SPICE's own main class, with no cache.
OWN_PROGRAM = "edu.anu.spice.SpiceScorer in.json -out out.json -subset -silent".split()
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
    # Systems that are scored together often give an image the same caption.
    pairs = list(zip(captions, map(tuple, references), strict=True))
    places = {pair: place for place, pair in enumerate(dict.fromkeys(pairs))}
    scores = _run_spice([caption for caption, _ in places], [texts for _, texts in places])
    return scores[[places[pair] for pair in pairs]]


def _run_spice(captions: Sequence[str], references: Sequence[Sequence[str]]) -> NDArray[np.float64]:
    """The references' parses are cached, since they take most of the time."""
    seconds = START_SECONDS + SECONDS_PER_CAPTION * (len(captions) + sum(map(len, references)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runs_source = _java_version(folder) >= FIRST_TO_RUN_SOURCE
        program = [BUNDLED / "CachedSpice.java"] if runs_source else OWN_PROGRAM
        jars = os.pathsep.join(map(str, class_path()))
        pairs = enumerate(zip(captions, references, strict=True))
        items = [{"image_id": n, "test": caption, "refs": texts} for n, (caption, texts) in pairs]
        write_json(folder / "in.json", items, indent=None)

        texts = sorted(set(chain.from_iterable(references)))
        cached = cache_folder("spice") / f"{cache_key(JARS, texts)}.json"
        known = read_cached(cached, dict) if cached.exists() else {}
        write_json(folder / "tuples.json", known, indent=None)
        with java(["-Xmx8G", "-cp", jars, *program], folder, seconds) as (_, output):
            output.read()
            if not (folder / "out.json").exists():
                raise ValueError("it wrote no scores")
            scored = json.loads((folder / "out.json").read_bytes())
        if runs_source and not known:
            tuples = json.loads((folder / "tuples.json").read_bytes())
            write_json(cached, {text: tuples[text] for text in texts}, indent=None)
    return np.array(
        [[item["scores"][kind][name] for kind, name in PLACES] for item in scored], float
    )


def _java_version(folder: Path) -> int:
    """Returns the major version of the Java that is on the PATH."""
    with java(["--version"], folder, START_SECONDS) as (_, output):
        version = re.search(r"^\S+ (\d+)", output.read(), re.MULTILINE)
    return int(version[1]) if version else 8  # Java 8 knows only `-version`.
