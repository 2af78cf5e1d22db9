"""Check any system's captions, by judging each of their claims against the photo.

RESULTS is any caption file, such as COCO's results or the output of `phicap caption --json`.

examples:
  phicap check photo.jpg --caption "A man with a dog sits on a bench."
  phicap check results.json --images FOLDER --report check.html
  phicap check captions.csv --images FOLDER --output clean.csv --rejected rejected.csv
  phicap check my-data/                          the captions that lie with the photos
  phicap check holiday/ --run runs/my-run        the captions that a run writes
"""

import logging
from argparse import ArgumentParser, Namespace
from collections import deque
from dataclasses import asdict, fields, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from phicap.cli.job import as_rank
from phicap.errors import PhicapError
from phicap.text.checked import CheckedCaption
from phicap.utils.terminal import printable_field

if TYPE_CHECKING:
    from phicap.pipelines.check_inputs import CheckInputs

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("arguments", nargs="+", metavar="IMAGE | FOLDER | RESULTS | KEY=VALUE")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--caption", action="append", help="to check; may be repeated")
    source.add_argument("--images", type=Path, metavar="FOLDER", help="the photos of RESULTS")
    source.add_argument("--run", help="checks the captions that it writes")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write a page for reviewing them"
    )
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="the support that a caption needs (0.4)"
    )
    parser.add_argument(
        "--model", metavar="hf:NAME", help="a vision-language model to ask too; slow without a GPU"
    )
    add = parser.add_argument_group("cleaning a data set").add_argument
    add("--output", type=Path, metavar="FILE", help="gets the captions that pass, in their layout")
    add("--rejected", type=Path, metavar="FILE", help="gets the others, with their reasons")
    add("--mend", action="store_true", help="correct false claims, or cut them out")
    add("--decisions", type=Path, metavar="FILE", help="a review that the report's page has saved")


def run(options: Namespace) -> int:
    with as_rank() as is_first:
        return _run(options, is_first)


def _run(options: Namespace, is_first: bool) -> int:
    """All ranks check captions, and the first one prints and writes the results."""
    from tqdm import tqdm

    from phicap.pipelines.check import CheckJob, CheckOptions

    own = CheckOptions(
        **{field.name: getattr(options, field.name) for field in fields(CheckOptions)}
    )
    inputs, unlisted = _inputs(options)
    for error in inputs.errors:
        log.error("%s", error)
    job = CheckJob(replace(inputs, errors=unlisted + inputs.errors), own)
    if not is_first:
        deque(job.results(), maxlen=0)
        return 0
    print_result = _print_json if options.json else _print
    for result in job.results():
        if isinstance(result, PhicapError):
            log.error("%s", result)
            continue
        with tqdm.external_write_mode():
            print_result(result)
    done = job.summary.captions
    if done and not job.summary.has_phrases:
        log.warning("No noun phrase was found, so nothing was checked.")
    job.write()
    for line in job.summary.lines() if done > 1 else ():
        log.info("%s", line)
    if not job.errors:
        return 0
    return 1 if done else 2


def _inputs(options: Namespace) -> tuple["CheckInputs", list[str]]:
    """Returns what the arguments stand for, and the errors that it has logged in finding photos."""
    from phicap.cli.photos import find_images
    from phicap.launch.arguments import Overrides, separate
    from phicap.launch.references import take_results_keys
    from phicap.pipelines import check_inputs
    from phicap.pipelines.cleaning import NEEDS_A_DATA_SET

    names, typed = separate(options.arguments)
    reading, others = take_results_keys(Overrides.parse(typed))
    keys = others.values()
    if not names:
        raise PhicapError(f"Name a photo or a results file. There is no file called {typed[0]}.")
    if options.images or any(map(check_inputs.is_results_file, names)):
        if len(names) > 1 or options.caption or options.run:
            raise PhicapError("Give one results file alone, or else photos.")
        return check_inputs.from_file(Path(names[0]), options.images, keys, reading), []
    folders = [Path(name) for name in names if Path(name).is_dir()]
    is_data_set = len(folders) == len(names) == 1 and not (options.caption or options.run)
    if is_data_set and (inputs := check_inputs.from_folder(folders[0], keys, reading)):
        return inputs, []
    if options.output or options.rejected:  # This is refused before a model writes captions.
        raise PhicapError(NEEDS_A_DATA_SET)
    photos, unlisted = find_images(names)
    if options.caption:
        return check_inputs.CheckInputs(list(product(photos, options.caption)), keys), unlisted
    return check_inputs.from_photos(photos, folders, options.run, keys, reading), unlisted


def _print_json(result: CheckedCaption) -> None:
    from phicap.cli.output import print_json

    print_json({"image": result.image, **asdict(result)})


def _print(result: CheckedCaption) -> None:
    print(f"{printable_field(result.image)}\t{' '.join(result.caption.split())}")
    for claim in result.claims:
        line = f"  {claim.support:4.2f}  {claim.verdict:<12}  {claim.kind:<9}  {claim.with_rival}"
        names_it = claim.kind in ("object", "scene") and claim.phrases
        if names_it and (box := result.phrases[claim.phrases[0]].box):
            line += f"  [{' '.join(f'{edge:.0f}' for edge in box)}]"
        print(line)
    if result.unchecked:
        print(f"  not checked: {' '.join(', '.join(result.unchecked).split())}")
    if result.support is not None:
        verdict = "supported" if result.supported else "flagged"
        print(f"  {result.support:4.2f}  {verdict:<12}  the whole caption")
    if result.mended:
        print(f"  mended: {' '.join(result.mended.split())}")
