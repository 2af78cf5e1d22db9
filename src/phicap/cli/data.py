"""Show what a data set holds: images, captions, vocabulary and problems.

example:
  phicap data data=flickr8k data.root=FOLDER
"""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config overrides")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> int:
    from phicap.cli.output import print_json
    from phicap.cli.overrides import compose_config
    from phicap.data.sources import DataSettings
    from phicap.pipelines.describe import describe
    from phicap.settings import parse_settings
    from phicap.text.vocabulary import TextSettings

    config = compose_config(options.overrides)
    text = parse_settings(TextSettings, config["text"], "text")
    report = describe(parse_settings(DataSettings, config["data"], "data"), text)
    if options.json:
        print_json(report)
        return 0
    print(f"{report['source']}\n{'':<6}{'images':>9}{'captions':>10}")
    for split, counts in report["splits"].items():
        print(f"{split:<6}{counts['images']:>9,}{counts['captions']:>10,}")
    print(f"vocabulary: {report['vocabulary']:,} words seen {text.min_count} times or more")
    for problem in report["problems"]:
        print(f"problem: {problem}")
    return 0
