"""The options that `eval`, `score` and `compare` share."""

from argparse import ArgumentParser
from pathlib import Path


def add_metric_options(parser: ArgumentParser) -> None:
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
