"""The options that `eval`, `score` and `compare` share."""

from argparse import ArgumentParser


def add_metric_options(parser: ArgumentParser) -> None:
    parser.add_argument("--spice", action="store_true", help="add SPICE, which takes minutes")
    parser.add_argument(
        "--metric", action="append", default=[], metavar="NAME", help="add a plug-in's metric"
    )
