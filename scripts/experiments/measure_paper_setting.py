"""Prints a table of trials in the phi-LSTM paper's setting, on the validation split.

    python scripts/experiments/measure_paper_setting.py RUN_OR_SWEEP...

Each run is searched with its own settings, once without a guard and once with one. Its row also has
the figures of the paper's Tables IV and V, which show how strongly a model was regularised.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from phicap.data.references import References
from phicap.data.results import read_results
from phicap.data.sources import load_captions
from phicap.errors import PhicapError
from phicap.inference.trained import stored_config
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import results_file
from phicap.runs.folder import RunFolder, runs_in
from phicap.text.tokens import tokenize
from reproduction.markdown import table
from reproduction.plan import GUARD, NO_GUARD

COLUMNS = (
    *("Run", "Model", "Epoch kept", "BLEU-4", "Guarded", "CIDEr-D"),
    *("Unique %", "Words", "Rarest"),
)


def row(path: Path) -> list[str]:
    """BLEU-4 has no brevity penalty, as in the paper. Only one column has the guard."""
    folder = RunFolder(path)
    config = Config.parse(stored_config(folder))
    captions = load_captions(config.data)
    references = References(captions)
    is_flat = config.model.name == "flat"
    files = [results_file(path, "val", search[is_flat]) for search in (NO_GUARD, GUARD)]
    texts, guarded = (list(references.match(read_results(x)).captions.values()) for x in files)

    scorer = Scorer([image.captions for image in captions.require("val")])
    scores = scorer.scores(texts, meteor=False)
    guarded_scores = scorer.scores(guarded, meteor=False)
    training = list(map(tokenize, captions.captions("train")))
    table_iv = novelty(texts, training)
    rarest = min(word_use(texts, training)["rarest_used"].values())
    return [
        str(path),
        config.model.name,
        f"{folder.record()['best']['epoch']:.0f}",
        f"{scores['bleu_4_no_bp']:.1f}",
        f"{guarded_scores['bleu_4_no_bp']:.1f}",
        f"{scores['cider']:.1f}",
        f"{table_iv['unique']:.1f}",
        f"{table_iv['words']:.0f}",
        str(rarest),
    ]


def trials(paths: Sequence[Path]) -> str:
    return table(COLUMNS, [row(run) for path in paths for run in runs_in(path)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN_OR_SWEEP")
    try:
        print(trials(parser.parse_args().runs))
    except PhicapError as error:
        raise SystemExit(f"error: {error}") from error


if __name__ == "__main__":
    main()
