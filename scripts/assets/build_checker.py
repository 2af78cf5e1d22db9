"""Builds all that `phicap check` has learned: its lexicon and its judges.

    python scripts/assets/build_checker.py --coco FOLDER --instances FILE --text FILE \\
        --foils FILE --wordnet /usr/share/wordnet

It learns from COCO's training photos, from `--text`, a table of more captions with the columns
`image_id` and `caption`, and from false claims that it makes of them. COCO's validation photos
calibrate it. The photos of `--foils`, on which it is measured, are left out of both.
"""

import logging
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Sequence
from pathlib import Path

from checker_training.falsehoods import Falsehoods
from checker_training.fitting import (
    claim_examples,
    fit_claim_judge,
    fit_sentence_judge,
    sentence_pairs,
)
from checker_training.photos import read_photos
from checker_training.words import (
    claims_by_photo,
    fit_probes,
    make_lexicon,
    probe_targets,
    usage_of,
)

from phicap.checking.eyes import Eyes
from phicap.checking.judge import JUDGE_FILE, Judge
from phicap.checking.lexicon import FOLDER, Lexicon
from phicap.inputs.encoders.base import default_encoder
from phicap.metrics.image_score import embedded_photos
from phicap.utils.devices import pick_device
from phicap.utils.tensors import write_tensors

EVERY = 3
"""Only every third training photo goes through the detector, which is slow. The probes get all."""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    for flag in ("--coco", "--instances", "--text", "--foils", "--wordnet"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    given = parser.parse_args(arguments)
    device = pick_device("auto")
    detector = default_encoder("owlvit_base", device, precision=given.precision, batch_size=4)
    matcher = default_encoder("siglip_base", device, precision=given.precision)
    train, val = read_photos(given.coco, given.instances, given.foils)
    seen = train[::EVERY]

    usage = usage_of(claims_by_photo(given.text))
    make_lexicon(usage, given.wordnet, train, seen, detector, matcher).write()
    lexicon = Lexicon.read()  # The judges learn from the rounded numbers that users get.
    eyes = Eyes(detector, matcher, lexicon)

    embeddings = embedded_photos(matcher, [photo.path for photo in train])
    _, held_out_shares = fit_probes(embeddings, probe_targets(train)[1])
    examples = claim_examples(seen, held_out_shares[::EVERY], eyes, Falsehoods(seen, lexicon, 0))
    claim_judges = {kind: fit_claim_judge(own) for kind, own in examples.items()}
    pairs = sentence_pairs(val, eyes, Falsehoods(seen, lexicon, 1), claim_judges)
    write_tensors(JUDGE_FILE, Judge(claim_judges, fit_sentence_judge(pairs)).state_dict())
    claims = sum(len(own.labels_B) for own in examples.values())
    print(f"Wrote {FOLDER}, from {claims:,} claims and {len(pairs):,} pairs of sentences.")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    main()
