"""Caption images.

examples:
  phicap caption photo.jpg                   with the bundled photo model
  phicap caption photo.jpg --explain         and the phrases that the model weighed
  phicap caption holiday/ --run runs/my-run --json
"""

import logging
import os
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from phicap.errors import ImageError, PhicapError
from phicap.text.caption import Caption

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        nargs="+",
        metavar="IMAGE | FOLDER | KEY=VALUE",
        help="what to caption, and overrides such as search.bs=5",
    )
    parser.add_argument("--run", help="a run folder (default: the bundled photo model)")
    parser.add_argument(
        "--sub-captions",
        action="store_true",
        help="for swell-shrink: add the caption after each further region",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object a line")
    form.add_argument("--explain", action="store_true", help="show the candidate phrases")


def run(options: Namespace) -> int:
    from tqdm import tqdm

    from phicap.cli.overrides import override_values, separate
    from phicap.data.folders import images_in
    from phicap.devices import limit_threads
    from phicap.progress import in_batches
    from phicap.runs.captioner import Captioner

    names, overrides = separate(options.arguments)
    if not names:
        raise PhicapError(f"Name an image or a folder. There is no file called {overrides[0]}.")
    limit_threads()
    captioner = Captioner.load(options.run, override_values(overrides))
    images: list[str] = []
    done = failed = 0
    for name in names:
        errors: list[OSError] = []
        found = [name]
        if os.path.isdir(name):
            found = [str(Path(name, file)) for file in images_in(Path(name), errors.append)]
        images += found
        for error in errors:
            log.error("Cannot list %s: %s.", error.filename, error.strerror)
            failed += 1
        if not found and not errors:
            log.error("There are no images in %s.", name)
            failed += 1

    sources = (image for batch in in_batches(images, 1, "captioning", "images") for image in batch)
    for result, image in zip(captioner.stream(sources, options.sub_captions), images, strict=True):
        if isinstance(result, ImageError):
            log.error("%s", result)
            failed += 1
        else:
            with tqdm.external_write_mode():
                _print(image, result, options)
            done += 1
    return 0 if not failed else 1 if done else 2


def _print(image: str, caption: Caption, options: Namespace) -> None:
    from phicap.cli.output import print_json

    if options.json:
        fields = asdict(caption, dict_factory=_stated)
        print_json({"image": image, "caption": fields.pop("text"), **fields})
        return
    print(f"{image}\t{caption.text}")
    if options.explain and caption.size:
        for phrase in caption.phrases:
            box = " ".join(f"{edge:4.0f}" for edge in phrase.box or ())
            print(f"  {phrase.confidence:6.2f}  [{box}]  {phrase.text}")
    elif options.explain:
        print(f"  {caption.score:6.2f}  sentence  {caption.sentence}")
        for phrase in caption.candidates:
            fate = "used" if phrase.used else "kept" if phrase.kept else "dropped"
            print(f"  {phrase.score:6.2f}  {fate:<8}  {phrase.text}")
    for part in caption.sub_captions:
        print(f"  {part.regions:6}  {part.coverage:4.0%}  {part.text}")


def _stated(fields: list[tuple[str, object]]) -> dict[str, object]:
    """Without what only other models or options give."""
    return {key: x for key, x in fields if x is not None and (key, x) != ("sub_captions", ())}
