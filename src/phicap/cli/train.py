"""Train a model and score it on the validation split.

examples:
  phicap train                                   phi-LSTM on generated scenes; needs nothing
  phicap train data=flickr8k data.root=FOLDER    phi-LSTM on Flickr8k
  phicap train data=custom data.root=FOLDER init_from=everyday    fine-tune on your own photos
  phicap train -m model=flat,phi_lstm seed=1,2   a sweep of four runs
  phicap train run_dir=runs/mine                 begins that run or, if it was stopped, goes on
  phicap train --config-dir runs/mine seed=2     that run again, with another seed
  torchrun --standalone --nproc-per-node 4 -m phicap train       on four GPUs
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from phicap.cli.job import as_rank, set_up_process
from phicap.utils import ranks

if TYPE_CHECKING:
    from phicap.launch.arguments import Overrides
    from phicap.pipelines.train import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="config overrides")
    parser.add_argument(
        *("--config-dir", "-cd", "--config-path", "-cp"),
        type=Path,
        metavar="FOLDER",
        help="your own config groups; a config.yaml there, such as a run's, is the starting point",
    )
    parser.add_argument("--config-name", "-cn", metavar="FILE", help="another starting point")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-m", "--multirun", action="store_true", help="sweep over KEY=A,B,C values")
    mode.add_argument("--show-config", action="store_true", help="print the config and stop")


def run(options: Namespace) -> int:
    import yaml

    from phicap.launch.arguments import Overrides
    from phicap.launch.inherit import as_typed, with_inherited
    from phicap.launch.overrides import config_with

    given = Overrides.parse(options.overrides)
    if options.config_dir or options.config_name:
        from phicap.launch.config_files import with_config_files

        given = with_config_files(given, options.config_dir, options.config_name)
    overrides = with_inherited(given)
    if options.multirun:
        from phicap.launch.sweep import sweep

        done = sweep(
            overrides, lambda values, job: train_and_print(values, as_typed(job, given)), set_up_job
        )
        if done.failed and not done.runs:
            return 2
        return 1 if done.failed or done.unreadable else 0
    values = config_with(overrides)
    if options.show_config:
        print(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), end="")
        return 0
    with as_rank():
        return 1 if train_and_print(values, given).unreadable else 0


def set_up_job() -> None:
    from phicap.utils.devices import limit_threads

    set_up_process()
    limit_threads()


def train_and_print(values: dict[str, object], typed: "Overrides") -> "Outcome":
    from phicap.cli.output import print_metrics
    from phicap.launch.training import train_run
    from phicap.pipelines.fine_tuning import before_and_after

    outcome = train_run(values, typed)
    if ranks.rank() == 0:
        print(f"run: {outcome.folder.path}")
        if outcome.metrics is not None:
            print_metrics(outcome.metrics)
        if tuned := outcome.folder.record().get("fine_tuning"):
            print(before_and_after(tuned))
    return outcome
