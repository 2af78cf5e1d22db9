"""Train a model and score it on the validation split.

examples:
  phicap train                                   phi-LSTM on generated scenes; needs nothing
  phicap train data=flickr8k data.root=FOLDER    phi-LSTM on Flickr8k
  phicap train -m model=flat,phi_lstm seed=1,2   a sweep of four runs
"""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config overrides")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", action="store_true", help="sweep over KEY=A,B,C values")
    mode.add_argument("--show-config", action="store_true", help="print the config and stop")


def run(options: Namespace) -> int:
    import yaml

    from phicap.cli.overrides import compose_config

    if options.multirun:
        from phicap.cli.sweep import sweep

        return sweep(options.overrides)
    values = compose_config(options.overrides)
    if options.show_config:
        print(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), end="")
    else:
        train_and_print(values)
    return 0


def train_and_print(values: dict[str, object]) -> float | None:
    """Returns the validation CIDEr-D, which Hydra's sweepers can optimise."""
    from phicap.cli.output import print_metrics
    from phicap.pipelines.config import Config
    from phicap.pipelines.train import train

    outcome = train(Config.parse(values))
    print(f"run: {outcome.folder.path}")
    if outcome.metrics is None:
        return outcome.folder.best_cider()
    print_metrics(outcome.metrics)
    return float(outcome.metrics["cider"])
