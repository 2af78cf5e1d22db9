"""Declares the options that `eval`, `score` and `compare` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phicap.metrics.extras import Extras


def add_metric_options(parser: ArgumentParser) -> None:
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, which is slow")
    parser.add_argument("--spice", action="store_true", help="add SPICE, which takes minutes")
    parser.add_argument(
        "--metric", action="append", default=[], metavar="NAME", help="add a plug-in's metric"
    )
    parser.add_argument(
        "--instances",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="add CHAIR, from the images' objects in COCO's format; may be repeated",
    )
    parser.add_argument(
        "--synonyms", type=Path, metavar="FILE", help="CHAIR's word list, in place of its download"
    )
    parser.add_argument(
        "--image-score", action="store_true", help="add how well each caption matches its photo"
    )
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="the same, for the photos in this folder"
    )
    parser.add_argument(
        "--image-model", metavar="NAME", help="the same, as CLIPScore with this CLIP model"
    )
    parser.add_argument(
        "--check", action="store_true", help="add the share of phrases that `check` supports"
    )
    parser.add_argument(
        "--human", action="store_true", help="also score each reference against the others"
    )


def extras_in(options: Namespace) -> "Extras":
    from phicap.metrics.extras import Extras

    return Extras(
        meteor=not options.no_meteor,
        metrics=options.metric,
        spice=options.spice,
        instances=options.instances,
        synonyms=options.synonyms,
        image_score=options.image_score,
        images=options.images,
        image_model=options.image_model,
        check=options.check,
        human=options.human,
    )
