"""Shows what Algorithm 1 does to the validation captions, under each reading of its Gs and Ge.

    python scripts/measure_refinement.py RUN [--show 100]

RUN is a phi-LSTM without refinement, whose trained phrase decoder generates the phrases.
"""

import argparse
import random
from pathlib import Path

import torch

from phicap.chunking.chunkers.base import load_chunker
from phicap.chunking.pair import Pair
from phicap.chunking.refinement import Changes, refine
from phicap.data.sources import load_captions
from phicap.models.phi_lstm.model import PhiLSTM
from phicap.models.phi_lstm.refiner import PhraseRefiner
from phicap.models.phi_lstm.settings import PhiSearchSettings
from phicap.pipelines.config import Config
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.inputs import run_inputs
from phicap.pipelines.preprocess import Chunked, caption_pairs
from phicap.runs.trained import TrainedRun

PAPERS_BEAM, WIDE_BEAM = 30, 100


def bracketed(pair: Pair) -> str:
    return " ".join(f"[{' '.join(unit)}]" if len(unit) > 1 else unit[0] for unit in pair.units)


def readings(run: TrainedRun) -> tuple[list[Pair], dict[str, list[Pair]]]:
    """The chunked captions, and the same after each reading's refinement."""
    if not (isinstance(run.model, PhiLSTM) and isinstance(run.search, PhiSearchSettings)):
        raise SystemExit(f"{run.folder.path} is not a phi-LSTM.")
    config = Config.parse(run.config)
    listed = load_captions(config.data)
    file = Fingerprints(listed, config.data, config.model).file
    captions, features = run_inputs(run, listed, "val", config.data, file)
    chunker = load_chunker(config.chunker, torch.device("cpu"))
    pairs = caption_pairs(captions.captions("val"), run.model, chunker, config.text)
    chunked = Chunked.of(captions.require("val"), pairs, features)
    refiner = PhraseRefiner(run.model)
    searches = {bp: run.search.model_copy(update={"bp": bp}) for bp in (PAPERS_BEAM, WIDE_BEAM)}
    refined = {
        f"The image's own {bp} phrases": chunked.refined(refiner, search).pairs
        for bp, search in searches.items()
    }
    with torch.no_grad():
        beams = refiner.phrases(features[range(len(features))], searches[PAPERS_BEAM])
    pooled = list({(phrase[0], phrase[-1]) for beam in beams for phrase in beam})
    refined["All images' phrases together"] = [refine(pair, pooled) for pair in pairs]
    return pairs, refined


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--show", type=int, default=0, metavar="N", help="captions to print")
    options = parser.parse_args()
    pairs, refined = readings(TrainedRun.load(options.run, {}))
    papers = next(iter(refined.values()))
    for at in random.Random(0).sample(range(len(pairs)), min(options.show, len(pairs))):
        print(f"{bracketed(pairs[at])}\n{bracketed(papers[at])}\n")
    for name, after in refined.items():
        changes = Changes.between(pairs, after)
        trimmed, restored = (
            x / max(changes.phrases, 1) for x in (changes.trimmed, changes.restored)
        )
        print(f"{name}: {trimmed:.1%} trimmed, {restored:.1%} put back")


if __name__ == "__main__":
    main()
