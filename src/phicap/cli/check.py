"""Check any system's captions, by looking for each noun phrase in the photo.

RESULTS is any caption file, such as COCO's results or the output of `phicap caption --json`.

examples:
  phicap check photo.jpg --caption "A man with a dog sits on a bench."
  phicap check results.json --images FOLDER --report check.html
  phicap check my-data/                          the captions that lie with the photos
  phicap check holiday/ --run runs/my-run        the captions that a run writes
"""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phicap.errors import PhicapError
from phicap.text.checked import CheckedCaption
from phicap.utils.terminal import printable_field

if TYPE_CHECKING:
    from phicap.pipelines.check import Captioned

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("arguments", nargs="+", metavar="IMAGE | FOLDER | RESULTS | KEY=VALUE")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--caption", action="append", help="to check; may be repeated")
    source.add_argument("--images", type=Path, metavar="FOLDER", help="the photos of RESULTS")
    source.add_argument("--run", help="checks the captions that it writes")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write a page, most doubtful first"
    )


def run(options: Namespace) -> int:
    from tqdm import tqdm

    from phicap.pipelines.check import check_all
    from phicap.reports.check_page import write_check_page
    from phicap.reports.page import require_writable
    from phicap.utils.devices import limit_threads

    if options.report:
        require_writable(options.report)
    limit_threads()
    captions, errors, overrides = _captions(options)
    print_result = _print_json if options.json else _print
    done = []
    for result in check_all(captions, overrides):
        if isinstance(result, PhicapError):
            log.error("%s", result)
            errors.append(str(result))
            continue
        with tqdm.external_write_mode():
            print_result(result)
        done.append(result)
    if done and not any(result.phrases or result.unchecked for result in done):
        log.warning("No noun phrase was found, so nothing was checked.")
    if done and options.report:
        write_check_page(options.report, done, errors)
        log.info("Wrote %s.", options.report)
    if not errors:
        return 0
    return 1 if done else 2


def _captions(options: Namespace) -> tuple[list["Captioned"], list[str], Mapping[str, Any]]:
    """Returns the captions to check, the errors that it logged, and the detector's overrides."""
    from phicap.cli.photos import find_images
    from phicap.launch.arguments import Overrides, separate
    from phicap.launch.references import take_results_keys
    from phicap.pipelines.check import captions_for, is_results_file, listed_photos

    names, typed = separate(options.arguments)
    results_keys, others = take_results_keys(Overrides.parse(typed))
    overrides = others.values()
    if not names:
        raise PhicapError(f"Name a photo or a results file. There is no file called {typed[0]}.")
    if options.images or any(map(is_results_file, names)):
        if len(names) > 1 or options.caption or options.run:
            raise PhicapError("Give one results file alone, or else photos.")
        captions, errors = listed_photos(Path(names[0]), options.images, results_keys)
        return captions, _logged(errors), overrides
    photos, unlisted = find_images(names)
    if options.caption:
        return list(product(photos, options.caption)), unlisted, overrides
    folders = [Path(name) for name in names if Path(name).is_dir()]
    captions, errors, keys = captions_for(photos, folders, options.run, overrides, results_keys)
    return captions, unlisted + _logged(errors), keys


def _logged(errors: list[str]) -> list[str]:
    for error in errors:
        log.error("%s", error)
    return errors


def _print_json(result: CheckedCaption) -> None:
    from phicap.cli.output import print_json

    print_json({"image": result.image, **asdict(result)})


def _print(result: CheckedCaption) -> None:
    print(f"{printable_field(result.image)}\t{' '.join(result.caption.split())}")
    for phrase in result.phrases:
        box = f"  [{' '.join(f'{edge:.0f}' for edge in phrase.box)}]" if phrase.box else ""
        print(f"  {phrase.support:4.2f}  {phrase.verdict:<12}  {phrase.text}{box}")
    if result.unchecked:
        print(f"  nothing to look for: {', '.join(result.unchecked)}")
