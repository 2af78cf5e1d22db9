"""Rebuilds the default model, `everyday`, with the noun bank and its modifiers.

    python scripts/assets/build_everyday.py --coco FOLDER --text FILE --flickr8k FOLDER \\
        --instances FILE --wordnet FOLDER

It needs `pip install wordfreq`, and WordNet 3.0's files, as in Debian's `wordnet-base`. If it is
stopped, the same command goes on. On two cores it takes about an hour.
"""

import logging
import random
import shutil
import tempfile
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from modifiers import build_modifier_bank
from noun_bank import build_noun_bank
from scipy.optimize import minimize

import phicap
from phicap.chunking.tagger import bundled_tagger
from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.sources import load_captions
from phicap.data.text_only import read_text_only
from phicap.inference.trained import TrainedRun
from phicap.inputs.batch import ImageTable
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.noun_bank import NOUNS, NounBank
from phicap.metrics.chair import Chair, ChairFiles
from phicap.metrics.scores import Scorer
from phicap.metrics.statistics import Array
from phicap.models.settings import CaptionOptions
from phicap.pipelines.text_only import Groups, keep_consensus
from phicap.rerankers.base import Reranked
from phicap.rerankers.confidence import Calibration, Evidence, is_right
from phicap.rerankers.consensus import consensus_file
from phicap.rerankers.open_vocabulary import OpenVocabulary, Reading
from phicap.runs.folder import NEIGHBOURS, WEIGHTS, RunFolder
from phicap.runs.shipped import EVERYDAY
from phicap.runs.terms import OF_SHIPPED
from phicap.text.inflection import singulars
from phicap.text.tokens import tokenize
from phicap.utils.progress import in_batches
from phicap.utils.settings import with_values
from phicap.utils.tensors import write_tensors

MAX_BYTES = 40_000_000
TRAINING = {"experiment": "best_coco", "text.min_count": 15}
SEEDS = (0, 1, 2)
SHIPPED = {
    "encoder.precision": "float32",
    "search.consensus_by": "regression",
    "search.consensus": 2.0,
    "search.open_vocabulary": True,
}
THRESHOLD = 0.6
LOCAL_PATHS: dict[str, object] = {"data.root": "data/coco", "data.also": [], "run_dir": None}


def main(options: Namespace) -> None:
    keys = TRAINING | {
        "data.root": options.coco,
        "data.also": [str(options.flickr8k)],
        "encoder.precision": options.precision,
    }
    runs = [
        phicap.train(keys | {"seed": seed, "run_dir": options.runs / str(seed)}) for seed in SEEDS
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(phicap.ensemble(runs, Path(scratch, "everyday")))
        for each in (folder, *folder.members()):
            each.write_config(with_values(each.config(), SHIPPED))
        for member in folder.members():  # Before calibration, so that it sees what ships.
            write_tensors(member.path / WEIGHTS, {x: y.half() for x, y in member.weights().items()})
        # The photos' features are cached in the precision of training.
        run = TrainedRun.load(folder.path, {"encoder.precision": options.precision})
        captions = load_captions(run.data)
        groups = read_text_only(options.text, run.data, captions)
        photos = run.source().table(captions.require("train"))
        features = ImageTable(photos.features)[range(len(photos))].features
        usual_D = torch.nn.functional.normalize(features).mean(0)
        encoder = TrainedRun.load(folder.path, {}).encoder()
        build_banks(options.wordnet, captions, groups, usual_D, encoder)
        keep_consensus(consensus_file(folder, run.search), captions, photos, groups)
        chair = ChairFiles([options.instances], options.synonyms)
        calibration = calibrated(run, chair)
        folder.note(calibration=calibration.model_dump(), terms=OF_SHIPPED["everyday"])
        _ship(folder)


def build_banks(
    wordnet: Path, captions: CaptionSet, groups: Groups, usual_D: torch.Tensor, encoder: Encoder
) -> None:
    """Writes the noun bank, and the modifiers that COCO's and Flickr8k's captions give nouns."""
    texts = [text for group in groups for text in group]
    build_noun_bank(wordnet, texts, usual_D, encoder, NOUNS)

    texts += captions.captions("train")
    build_modifier_bank(wordnet, texts, NounBank.read(), encoder).write(NOUNS)


def calibrated(run: TrainedRun, chair: ChairFiles) -> Calibration:
    """On the validation photos."""
    images, options = load_captions(run.data).require("val"), CaptionOptions(run.search)
    table, generator = run.source().table(images), run.generator()
    assert isinstance(generator, Reranked)
    *before, noun_bank = generator.rerankers
    assert isinstance(noun_bank, OpenVocabulary)
    without_nouns = Reranked(generator.model, before)
    readings: list[Reading] = []
    with torch.no_grad():
        for rows in in_batches(range(len(images)), 32, "captioning", "images"):
            beams = without_nouns.generate(table[rows], options)
            readings += noun_bank.readings(table[rows], beams, options)
    texts = [reading.beam[0].text for reading in readings]
    ciders = Scorer([image.captions for image in images]).each_cider(texts)
    said = [{x for y in tokenize(" ".join(each.captions)) for x in singulars(y)} for each in images]
    is_said = [x.seen.noun.bare.split()[-1] in y for x, y in zip(readings, said, strict=True)]
    invented = Chair(chair, images).counts(texts)[:, 0]
    return Calibration(
        caption=_logistic([x.of_caption for x in readings], is_right(ciders, invented)),
        noun=_logistic([x.of_noun for x in readings], np.array(is_said, float)),
        phrase=phrase_weights(noun_bank, images, table),
        threshold=THRESHOLD,
    )


def phrase_weights(
    noun_bank: OpenVocabulary, images: Sequence[CaptionedImage], table: ImageTable
) -> Evidence:
    """Each photo gets a phrase of its own references, and one of another's that its own lack."""
    rng = random.Random(0)
    chunk = bundled_tagger().chunk
    phrases = [[x for text in image.captions for x in chunk(text).phrases] for image in images]
    everyones = [phrase for own in phrases for phrase in own]
    evidence: list[Evidence] = []
    for at, image in enumerate(images):
        said = set(tokenize(" ".join(image.captions)))
        others = [phrase for phrase in everyones if phrase.split()[-1] not in said]
        pair = [rng.choice(phrases[at]), rng.choice(others)]
        evidence += noun_bank.phrase_evidence(table[[at]].features[0], pair)
    return _logistic(evidence, np.tile([1.0, 0.0], len(images)))


def _logistic(evidence: list[Evidence], labels: Array) -> tuple[float, ...]:
    """By maximum likelihood."""
    inputs, signs = np.array([(*x, 1) for x in evidence]), 2 * labels - 1
    fit = minimize(
        lambda x: np.logaddexp(0, -signs * (inputs @ x)).sum(), np.zeros(inputs.shape[1])
    )
    return tuple(fit.x.round(3).tolist())


def _ship(folder: RunFolder) -> None:
    (folder.path / NEIGHBOURS).unlink(missing_ok=True)  # It holds captions.
    for each in (folder, *folder.members()):
        each.write_config(with_values(each.config(), LOCAL_PATHS))
    size = sum(x.stat().st_size for place in (folder.path, NOUNS) for x in place.rglob("*"))
    if size > MAX_BYTES:
        raise SystemExit(f"It takes {size:,} bytes, and at most {MAX_BYTES:,} are allowed.")
    shutil.copytree(folder.path, EVERYDAY, dirs_exist_ok=True)
    print(f"Wrote {EVERYDAY}. With the noun bank it takes {size / 1e6:.1f} MB.")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    for flag in ("--coco", "--text", "--flickr8k", "--instances", "--wordnet"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--synonyms", type=Path, help="CHAIR's word list, in place of its download")
    parser.add_argument("--runs", type=Path, default=Path("runs/everyday"))
    parser.add_argument("--precision", choices=["bfloat16", "float32"], default="bfloat16")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("phicap").setLevel(logging.INFO)
    main(parser.parse_args())
