"""The parts of the results page that say what we chose, and whether that gives the paper's gain."""

from collections.abc import Iterator, Sequence

from phicap.utils.settings import flatten
from reproduction.claims import BETTER_BLEU, papers_gap, refined_gap
from reproduction.markdown import as_typed, table, wrap
from reproduction.measure import Measured
from reproduction.paper import published
from reproduction.trials import Trial, trials_table

LEFT_OPEN = {
    "train.weight_decay": "λ of Eq. 14, if the optimiser is RMSprop",
    "train.epsilon": "The optimiser's ε",
    "model.dropout": "Dropout around the LSTMs",
    "model.feature_dropout": "Dropout on the image's features",
    "model.prior_bias": "The output bias starts at the words' frequencies",
    "train.epochs": "The most epochs",
    "train.patience": "Epochs without a new best before stopping",
    "train.monitor": "What picks the best epoch",
    "model.refine_epochs": "Epochs of the phrase decoder before refinement",
}


def our_choices(measured: Measured) -> Iterator[str]:
    yield "The paper does not state these settings, so they are our choices."
    configs = [flatten(config.stored()) for config in measured.configs.values()]
    lines = []
    for key, meaning in LEFT_OPEN.items():
        values = [as_typed(config[key]) if key in config else "" for config in configs]
        lines.append([meaning, f"`{key}`", *values])
    yield table(["Our choice", "Key", *(f"`{model}`" for model in measured.configs)], lines)


def verdict_on_gain(measured: Measured) -> Iterator[str]:
    """Compares the first recipe, which is the paper's, with the paper's figures."""
    theirs = papers_gap(BETTER_BLEU, published(measured.config.data.name))
    if theirs is None:
        yield "The paper has no figures for these data."
        return
    gaps = {}
    for block in measured.blocks:
        if block.recipe == measured.blocks[0].recipe:
            means = {name: row.mean(BETTER_BLEU.figure) for name, row in block.rows.items()}
            gaps[block.guarded] = refined_gap(BETTER_BLEU, means)
    outcome = "reach" if round(gaps[False], 1) >= round(theirs, 1) else "do not reach"
    yield wrap(
        f"**These runs {outcome} the paper's gain.** In the paper, refined phi-LSTM's BLEU-4 minus "
        f"that of the better flat row is {theirs:+.1f}. Here it is {gaps[False]:+.1f} with the "
        f"paper's search, and {gaps[True]:+.1f} with the guard."
    )


def worth_of_factors(measured: Measured, trials: Sequence[Trial]) -> Iterator[str]:
    if not trials:
        return
    yield wrap(
        "The next table says what each factor is worth. A row is one run of `phicap train`, scored "
        "on the validation split. It has the keys of this page's command, those of its block's "
        "title, and its own. The brackets hold its gap to the first row of its block. A gap that "
        "is no larger than the deviation between seeds in Table II means little."
    )
    yield trials_table(trials, measured.configs)
    yield wrap(
        '"Guarded" is BLEU-4 with the guard, and the other columns have none. "Words" counts the '
        'words that the captions use, and "Rarest" says how often training saw the rarest of them. '
        "Both show how strongly a model was regularised."
    )
