"""Shows what Algorithm 1 does to the validation captions, under each reading of its Gs and Ge.

    python scripts/experiments/measure_refinement.py RUN [--show 100]

RUN is a phi-LSTM without refinement, whose trained phrase decoder generates the phrases.
"""

import argparse
import random
from pathlib import Path

import torch

from phicap.chunking.chunkers.base import load_chunker
from phicap.chunking.pair import Pair
from phicap.data.sources import load_captions
from phicap.inference.trained import TrainedRun
from phicap.inputs.split import Split
from phicap.models.phi_lstm.model import PhiLSTM
from phicap.models.phi_lstm.refinement import Changes, PhraseStage, refine
from phicap.models.phi_lstm.settings import PhiSearchSettings
from phicap.pipelines.config import Config
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.pairs import caption_pairs

PAPERS_BEAM, WIDE_BEAM = 30, 100


def bracketed(pair: Pair) -> str:
    return " ".join(f"[{' '.join(unit)}]" if len(unit) > 1 else unit[0] for unit in pair.units)


def readings(run: TrainedRun) -> tuple[list[Pair], dict[str, list[Pair]]]:
    """The chunked captions, and the same after each reading's refinement."""
    if not (isinstance(run.model, PhiLSTM) and isinstance(run.search, PhiSearchSettings)):
        raise SystemExit(f"{run.folder.path} is not a phi-LSTM.")
    config = Config.parse(run.config)
    listed = load_captions(config.data)
    source = run.source(Fingerprints(listed, config.data, config.model).file)
    images = (captions := source.extract(listed, ["val"])).require("val")
    chunker = load_chunker(config.chunker, torch.device("cpu"))
    pairs = list(caption_pairs(captions.captions("val"), run.model, chunker, config.text))
    split = Split.of(images, pairs, source.table(images))
    stage = PhraseStage(run.model, run.model.phrase_decoder, run.model.phrase_loss)
    searches = {bp: run.search.model_copy(update={"bp": bp}) for bp in (PAPERS_BEAM, WIDE_BEAM)}
    ends = {bp: stage.phrase_ends(split, search) for bp, search in searches.items()}
    refined = {
        f"The image's own {bp} phrases": list(map(refine, pairs, (found[x] for x in split.owners)))
        for bp, found in ends.items()
    }
    pooled = list({pair for image in ends[PAPERS_BEAM] for pair in image})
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
