"""Fill the caches, so that training needs no network. If stopped, it picks up where it was.

example:
  phicap features data=flickr8k data.root=FOLDER encoder=resnet50
"""

from argparse import ArgumentParser, Namespace

from phicap.cli.job import as_rank


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config overrides")


def run(options: Namespace) -> int:
    from phicap.launch.arguments import Overrides
    from phicap.launch.inherit import with_inherited
    from phicap.launch.overrides import config_with

    values = config_with(with_inherited(Overrides.parse(options.overrides)))

    from phicap.pipelines.config import Config
    from phicap.pipelines.setup import fill_cache

    with as_rank() as prints:
        images, unreadable, place = fill_cache(Config.parse(values))
    if prints:
        print(f"The features of {images:,} images are in {place}")
    return 1 if unreadable else 0
