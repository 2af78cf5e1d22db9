"""Trials of what the phi-LSTM paper leaves open, as a table of what each factor is worth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.data.references import References
from phicap.data.results import read_results
from phicap.data.sources import load_captions
from phicap.inference.trained import stored_config
from phicap.launch.arguments import is_path_key
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.pipelines.config import Config
from phicap.pipelines.evaluate import results_file
from phicap.runs.folder import RunFolder, runs_in
from phicap.text.tokens import tokenize
from phicap.utils.settings import flatten
from reproduction.markdown import as_keys, table
from reproduction.plan import GUARD, NO_GUARD

SCORES = ("BLEU-4", "Guarded", "CIDEr-D")
COUNTS = ("Unique %", "Words", "Rarest")


@dataclass(frozen=True)
class Trial:
    config: Config
    epoch: float
    figures: dict[str, float]
    """They are of the validation split, and have the names of `SCORES` and `COUNTS`."""


def measure_trials(paths: Sequence[Path]) -> list[Trial]:
    """Each path is a run or a sweep."""
    return [_measure(run) for path in paths for run in runs_in(path)]


def _measure(path: Path) -> Trial:
    """BLEU-4 has no brevity penalty, as in the paper. Only one figure has the guard."""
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
    figures: dict[str, Any] = {
        "BLEU-4": scores["bleu_4_no_bp"],
        "Guarded": guarded_scores["bleu_4_no_bp"],
        "CIDEr-D": scores["cider"],
        "Unique %": table_iv["unique"],
        "Words": table_iv["words"],
        "Rarest": min(word_use(texts, training)["rarest_used"].values()),
    }
    return Trial(config, folder.record()["best"]["epoch"], figures)


def trials_table(trials: Sequence[Trial], presets: Mapping[str, Config]) -> str:
    """Each model has a block of rows, and they are compared with its first trial.

    If `presets` has a config for the model, the block's title says how that trial differs from it.
    """
    lines = []
    for model in dict.fromkeys(trial.config.model.name for trial in trials):
        block = [trial for trial in trials if trial.config.model.name == model]
        first = block[0].config
        title = {"model": model} | changed_keys(first, presets.get(model, first))
        lines.append([f"**{as_keys(title)}**", "", *[""] * len(SCORES + COUNTS)])
        lines += [list(_cells(trial, block[0])) for trial in block]
    return table(["Further keys", "Epoch kept", *SCORES, *COUNTS], lines)


def _cells(trial: Trial, first: Trial) -> Iterator[str]:
    yield as_keys(changed_keys(trial.config, first.config)) or "None"
    yield f"{trial.epoch:.0f}"
    for name in SCORES:
        score = round(trial.figures[name], 1)
        gap = score - round(first.figures[name], 1)
        yield f"{score:.1f}" if trial is first else f"{score:.1f} ({gap:+.1f})"
    yield from (f"{trial.figures[name]:.0f}" for name in COUNTS)


def changed_keys(config: Config, base: Config) -> dict[str, Any]:
    """Paths are left out, since they belong to one machine."""
    before = flatten(base.stored())
    after = flatten(config.stored())
    return {key: x for key, x in after.items() if x != before.get(key) and not is_path_key(key)}
