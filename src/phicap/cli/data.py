"""Show what a data set holds: images, captions, vocabulary and problems.

examples:
  phicap data data=custom data.root=FOLDER
  phicap data data=flickr8k data.root=FOLDER --quick
"""

from argparse import ArgumentParser, Namespace
from textwrap import shorten

from phicap.utils.terminal import printable_field


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config overrides")
    parser.add_argument("--quick", action="store_true", help="find the photos, but open none")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    from phicap.cli.output import print_json
    from phicap.launch.overrides import compose_config
    from phicap.pipelines.describe import describe

    report = describe(compose_config(options.overrides), open_photos=not options.quick)
    if options.json:
        print_json(report)
        return 0
    print(f"{report['source']}, split by {report['split_by']}")
    for file in report["files"]:
        print(f"read: {file}")
    for pair in report["first_pairs"]:
        caption = shorten(pair["caption"], 200, placeholder=" …")
        print(f"  {printable_field(pair['image'])}\t{caption}")
    print(f"{'':<6}{'images':>9}{'captions':>10}{'unknown words':>15}")
    for split, counts in report["splits"].items():
        share = report["unknown_words"][split]
        unknown = "" if share is None else f"{share:>14.1f}%"
        print(f"{split:<6}{counts['images']:>9,}{counts['captions']:>10,}{unknown}")
    seen = "once" if report["min_count"] == 1 else f"{report['min_count']} times"
    print(f"vocabulary: {report['vocabulary']:,} words seen {seen} or more")
    for problem in report["problems"]:
        print(f"problem: {problem}")
    return 0
