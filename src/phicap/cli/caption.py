"""Caption images.

examples:
  phicap caption photo.jpg                   with the model that ships, `everyday`
  phicap caption photo.jpg --explain         and the phrases that the model weighed
  phicap caption photo.jpg --detail          several sentences, checked against the photo
  phicap caption photo.jpg --include "a red ball"
  phicap caption photo.jpg --words my-words.txt
  phicap caption holiday/ --run runs/my-run --report holiday.html
  phicap caption photos/ --sidecars --prefix "sks style,"
  phicap caption photos/ --output photos/metadata.jsonl
  phicap caption shards/ --output captions.parquet
"""

import logging
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phicap.cli.job import as_rank
from phicap.cli.photos import find_images
from phicap.errors import ImageError, PhicapError
from phicap.text.caption import Caption, Phrase, confidence_note
from phicap.utils import ranks
from phicap.utils.limits import MAX_REPORT_PHOTOS
from phicap.utils.terminal import printable_field

if TYPE_CHECKING:
    from phicap.data.saving.base import Destination
    from phicap.inference.captioner import Captioner

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        nargs="+",
        metavar="IMAGE | FOLDER | SHARD | KEY=VALUE",
        help="what to caption, and overrides such as search.bs=5",
    )
    parser.add_argument("--run", help="a run, MODEL.zip, hf:NAME, or `everyday`, the default")
    parser.add_argument(
        "--detail",
        action="store_true",
        help="several sentences: a hub model drafts them, and what the photo lacks is cut",
    )
    parser.add_argument(
        "--sub-captions",
        action="store_true",
        help="for swell-shrink: add the caption after each further region",
    )
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="PHRASE",
        help="for phi-LSTM: write the caption around this phrase; may be repeated",
    )
    parser.add_argument(
        "--words", type=Path, metavar="FILE", help="more things that it may name, one on each line"
    )
    parser.add_argument(
        "--count", type=int, default=1, metavar="N", help="up to N distinct captions an image"
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write a page that explains them"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object a line")
    form.add_argument("--explain", action="store_true", help="show the candidate phrases")
    saving = parser.add_argument_group("making a data set")
    place = saving.add_mutually_exclusive_group()
    place.add_argument("--sidecars", action="store_true", help="write a .txt beside each photo")
    place.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="write or add to a .csv, .tsv, .parquet, .jsonl, or a .json of COCO's results",
    )
    saving.add_argument(
        "--overwrite", action="store_true", help="also caption the photos that have a caption there"
    )
    saving.add_argument("--prefix", metavar="TEXT", help="put this before each caption")


def run(options: Namespace) -> int:
    with as_rank() as is_first:
        return _run(options, is_first)


def _run(options: Namespace, is_first: bool) -> int:
    """All ranks write captions, and the first one prints and saves them."""
    from phicap.data.words import read_words
    from phicap.inference.captioner import Captioner
    from phicap.launch.arguments import override_values, separate

    names, overrides = separate(options.arguments)
    if not names:
        raise PhicapError(f"Name an image or a folder. There is no file called {overrides[0]}.")
    if options.report:
        from phicap.reports.page import require_writable

        require_writable(options.report)
    words = read_words(options.words) if options.words else ()
    captioner = Captioner.load(options.run, override_values(overrides), detail=options.detail)
    images, errors = ranks.on_first(lambda: find_images(names))
    destination = _destination(options, images) if is_first else None
    pending = ranks.on_first(lambda: destination.to_caption() if destination else images)
    if skipped := len(set(images)) - len(set(pending)):
        log.info("Photos that have a caption, and are skipped: %s.", f"{skipped:,}")
    if options.report and len(pending) > MAX_REPORT_PHOTOS:
        raise PhicapError(f"A report holds {MAX_REPORT_PHOTOS:,} photos, not {len(pending):,}.")

    results = _captions(captioner, pending, words, options)
    if not is_first:
        deque(results, maxlen=0)
        return 0
    with destination or nullcontext():
        reported, failures = _show_all(results, destination, options)
    errors += failures
    done = len(pending) - len(failures)
    if destination and done:
        place = f"in {options.output}" if options.output else "beside their photos"
        log.info("Captions that were saved %s: %s.", place, f"{done:,}")
    if reported:
        from phicap.reports.captions_page import write_captions_page

        write_captions_page(options.report, captioner.name, reported, errors)
        log.info("Wrote %s.", options.report)
    if not errors:
        return 0
    return 1 if done or skipped else 2


def _destination(options: Namespace, images: list[str]) -> "Destination | None":
    """Returns where the captions are saved, or None if they are only printed."""
    if options.sidecars:
        from phicap.data.saving.sidecars import Sidecars

        return Sidecars(images, options.overwrite)
    if options.output:
        from phicap.data.saving.results_file import ResultsFile

        return ResultsFile(options.output, images, options.overwrite)
    if options.overwrite:
        raise PhicapError("--overwrite goes with --sidecars or --output.")
    return None


def _captions(
    captioner: "Captioner", images: list[str], words: Sequence[str], options: Namespace
) -> Iterator[tuple[str, Caption | ImageError]]:
    from phicap.utils.progress import shared_stream

    stream = partial(
        captioner.stream,
        sub_captions=options.sub_captions or bool(options.report and captioner.reads_regions),
        include=options.include,
        count=options.count,
        words=words,
    )
    results = shared_stream(stream, images, captioner.photos_per_batch(), "captioning", "images")
    return ((image, result) for result, image in zip(results, images, strict=True))


def _show_all(
    results: Iterable[tuple[str, Caption | ImageError]],
    destination: "Destination | None",
    options: Namespace,
) -> tuple[list[tuple[str, Caption]], list[str]]:
    """Prints and saves each caption. Returns those that a report needs, and the errors."""
    reported = []
    errors = []
    for image, result in results:
        if isinstance(result, ImageError):
            log.error("%s", result)
            errors.append(str(result))
            continue
        _show_and_save(image, result, destination, options)
        if options.report:
            reported.append((image, result))
    return reported, errors


def _show_and_save(
    image: str, caption: Caption, destination: "Destination | None", options: Namespace
) -> None:
    from tqdm import tqdm

    if not options.sub_captions:  # They were made for the report alone.
        caption = replace(caption, sub_captions=())
    if options.prefix:
        caption = _prefixed(caption, options.prefix.strip())
    if destination:
        destination.add(image, caption.text)
    with tqdm.external_write_mode():
        _print(image, caption, options)


def _prefixed(caption: Caption, prefix: str) -> Caption:
    others = tuple(_prefixed(other, prefix) for other in caption.alternatives)
    return replace(caption, text=f"{prefix} {caption.text}", alternatives=others)


def _print(image: str, caption: Caption, options: Namespace) -> None:
    if options.json:
        _print_json(image, caption)
        return
    for version in (caption, *caption.alternatives):
        print(f"{printable_field(image)}\t{printable_field(version.text)}")
    if caption.confidence is not None and options.explain:
        print(f"  {confidence_note(caption)}")
    elif caption.unsure:
        # The note stays off standard output, where scripts read two columns.
        log.warning("%s: %s.", image, confidence_note(caption))
    if options.explain:
        _print_explanation(caption)
    if caption.sub_captions and options.explain:
        print("   first  area  sub-caption")
    for part in caption.sub_captions:
        print(f"  {part.regions:6}  {part.coverage:4.0%}  {part.text}")


def _print_json(image: str, caption: Caption) -> None:
    from phicap.cli.output import print_json

    fields = asdict(caption, dict_factory=_stated)
    if caption.alternatives:
        fields["alternatives"] = [_with_caption_key(other) for other in fields["alternatives"]]
    print_json({"image": image, **_with_caption_key(fields)})


def _with_caption_key(fields: dict[str, Any]) -> dict[str, Any]:
    """Renames `text` to `caption`, as results files call it, and puts it first."""
    others = {key: value for key, value in fields.items() if key != "text"}
    return {"caption": fields["text"], **others}


def _print_explanation(caption: Caption) -> None:
    """Prints the phrases that the model weighed, and the boxes of those that it chose."""
    if caption.size and not caption.candidates:
        _print_regions(caption)
        return
    print(f"  {caption.score:6.2f}  sentence  {caption.sentence}")
    for phrase in caption.candidates:
        print(f"  {phrase.score:6.2f}  {phrase.fate:<8}  {phrase.text}")
    for phrase in caption.phrases:
        if phrase.box:
            print(f"  {_box(phrase)}  {phrase.text}")


def _print_regions(caption: Caption) -> None:
    """Prints which phrase each word came from, and then all the phrases with their boxes."""
    pieces = [(printable_field(text), source) for text, source in caption.pieces()]
    width = max(len("words"), *(len(text) for text, _ in pieces))
    print(f"  {'words':<{width}}  region  came from")
    for text, source in pieces:
        number = "" if source is None else source + 1
        phrase = "(no phrase)" if source is None else caption.phrases[source].text
        print(f"  {text:<{width}}  {number:>6}  {printable_field(phrase)}")
    print(f"  region  confidence  {'box':<21}  phrase")
    for number, region in enumerate(caption.phrases, 1):
        text = printable_field(region.text)
        print(f"  {number:6}  {region.confidence:10.2f}  {_box(region)}  {text}")


def _box(phrase: Phrase) -> str:
    return f"[{' '.join(f'{edge:4.0f}' for edge in phrase.box or ())}]"


def _stated(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leaves out the fields that only other models or options fill in."""
    on_request = ("sub_captions", "alternatives", "words")
    return {
        key: value
        for key, value in fields
        if value is not None and (value or key not in on_request)
    }
