"""Prints a table of trials in the phi-LSTM paper's setting, on the validation split.

    python scripts/experiments/measure_paper_setting.py RUN_OR_SWEEP...

Each run is searched with its own settings, once without a guard and once with one. Its scores are
compared with those of the first run of its model. Its row also has the figures of the paper's
Tables IV and V, which show how strongly a model was regularised.
"""

import argparse
from pathlib import Path

from phicap.errors import PhicapError
from reproduction.trials import measure_trials, trials_table


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN_OR_SWEEP")
    try:
        print(trials_table(measure_trials(parser.parse_args().runs), presets={}))
    except PhicapError as error:
        raise SystemExit(f"error: {error}") from error


if __name__ == "__main__":
    main()
