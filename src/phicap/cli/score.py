"""Score any system's captions.

RESULTS is in COCO's results format, [{"image_id": ID_OR_FILE_NAME, "caption": "..."}, ...], or is
the output of `phicap caption --json`, or any caption file with one caption for each image.
The references are a file or folder in any format that data=custom reads, or a data set.

examples:
  phicap score results.json --references captions_val2017.json
  phicap score results.json --references reports.csv data.caption_column=findings
  phicap score outputs.csv --references reports.csv results.caption_column=mine
  phicap score results.json data=flickr8k data.root=FOLDER
  phicap score results.json --images FOLDER --check      with no references
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from phicap.cli.options import add_metric_options, extras_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="data.* as for `train`, and results.*"
    )
    parser.add_argument("--references", type=Path, metavar="FILE")
    add_metric_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    from phicap.cli.output import print_json, print_metrics
    from phicap.data.results import read_results
    from phicap.launch.arguments import Overrides
    from phicap.launch.references import named_references, take_results_keys
    from phicap.pipelines.score import score

    results_keys, overrides = take_results_keys(Overrides.parse(options.overrides))
    references = named_references(options.references, overrides)
    results = read_results(options.results, results_keys)
    metrics, left_out = score(results, references, extras_in(options))
    if options.json:
        print_json(metrics)
    else:
        print_metrics(metrics)
    return 1 if left_out else 0
