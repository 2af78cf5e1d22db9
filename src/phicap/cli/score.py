"""Score any system's captions.

RESULTS is in COCO's results format: [{"image_id": ID_OR_FILE_NAME, "caption": "..."}, ...].
The references are a file or folder in any format that data=custom reads.

example:
  phicap score results.json --references captions_val2017.json
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS")
    parser.add_argument("--references", type=Path, required=True, metavar="FILE")
    parser.add_argument("--spice", action="store_true", help="add SPICE, which takes minutes")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    from phicap.cli.output import print_json, print_metrics
    from phicap.data.references import References
    from phicap.pipelines.score import score

    metrics, left_out = score(options.results, References.read(options.references), options.spice)
    (print_json if options.json else print_metrics)(metrics)
    return 1 if left_out else 0
