"""The results page, in Markdown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from phicap.metrics import SPICE_SCORES
from phicap.reports.comparison import LEVEL, escape_markdown
from phicap.utils.files import write_bytes
from reproduction.claims import CLAIMS, RESAMPLES, SPICE_CLAIMS, Claim, judge, papers_gap
from reproduction.gain import our_choices, verdict_on_gain, worth_of_factors
from reproduction.markdown import over_seeds, table, wrap, written_by
from reproduction.measure import Block, Measured
from reproduction.paper import REFERENCES, published
from reproduction.plan import FLAT_3, PLAIN, REFINED
from reproduction.plots import NAMES, plot_curves, plot_scores, plot_thresholds
from reproduction.trials import Trial

TABLE_II = {f"bleu_{n}_no_bp": f"B-{n}" for n in range(1, 5)} | {"bleu_4": "B-4, penalised"}
TABLE_II |= {key: NAMES[key] for key in ("meteor", "rouge_l", "cider")}
TABLE_IV = {key: NAMES[key] for key in ("unique", "seen", "length", "known_words", "words")}
Values = Mapping[str, Sequence[float]]


def write_page(
    path: Path, measured: Measured, trials: Sequence[Trial], overrides: Sequence[str], note: str
) -> None:
    """The plots lie beside the page, and are named after it."""

    def plot(name: str, draw: Callable[[Sequence[Block], Path], None], text: str) -> str:
        file = path.with_name(f"{path.stem}-{name}.png")
        draw(measured.blocks if draw is plot_scores else measured.unguarded, file)
        return f"![{text}]({quote(file.name)})"

    parts = [
        *_introduction(measured, overrides, note),
        *our_choices(measured),
        "## Scores (Table II)",
        wrap(
            "B-1 to B-4 are BLEU without the brevity penalty, as the paper assumes of its own. The "
            "paper's figure, with VGG-16 on the test split, is in brackets."
        ),
        _figures_table(measured, TABLE_II),
        plot("scores", plot_scores, "Each row's scores, with intervals"),
        f"Dots are means, ticks are seeds, and lines are 95% intervals ({RESAMPLES:,} resamples).",
        "## The paper's gain",
        *verdict_on_gain(measured),
        *worth_of_factors(measured, trials),
        "## The paper's claims",
        wrap(
            "Each cell is the gap to the flat row that is best on that figure or, for refinement, "
            "to phi-LSTM without it. A claim holds if every seed favours it and, for a score, "
            f"p < {LEVEL} by a paired test over images and seeds. It fails if the same is true of "
            "its opposite. No p is corrected for the number of tests."
        ),
        *_stopping(measured),
        *_claims(measured, CLAIMS, NAMES),
        "## SPICE (Table III)",
        *_spice(measured),
        "## Uniqueness and novelty (Table IV)",
        _figures_table(measured, TABLE_IV),
        "## Rare and missing words (Tables V and VI)",
        "This is for the first seed. Each word has its count in the training captions.",
        _words_table(measured),
        "## The threshold (Figure 7)",
        "phi-LSTM with refinement and no guard, first seed, on the validation split.",
        plot("threshold", plot_thresholds, "Scores and unique captions against the threshold T"),
        "## Training",
        *_refinement(measured),
        plot("training", plot_curves, "The validation score after each epoch"),
        "Each line is one run. Its best epoch is the one that is scored.",
        "The models cut a caption into different tokens, so their losses cannot be compared.",
    ]
    write_bytes(path, ("\n\n".join(parts) + "\n").encode())


def _introduction(measured: Measured, overrides: Sequence[str], note: str) -> Iterator[str]:
    config, seeds = measured.config, measured.blocks[0].rows[PLAIN].seeds
    caveat = (
        ""
        if config.encoder.name == "vgg16"
        else "The paper's encoder is VGG-16, so compare the gaps between rows, not the scores. "
    )
    yield f"# The phi-LSTM paper's experiments on {config.data.name}"
    yield written_by("reproduce.py", overrides, len(seeds), measured.split)
    yield wrap(
        f"The encoder is `{config.encoder.name}` and the chunker `{config.chunker.name}`. {caveat}"
        f"Figures are of the {measured.split} split, as the mean ± deviation over seeds "
        f"({len(seeds)}). Training's matrix products were in {seeds[0].run.record()['precision']}. "
        + escape_markdown(note)
    )
    yield wrap(
        "Within a block, all models have the same size and optimiser. The first block shows the "
        "image once and searches as the paper does: `bp=30` and `bs=20` for phi-LSTM, and no guard "
        "against repeats. The guard is our departure from the paper. A guarded block searches the "
        "same runs again, with `search.ban_repeated=entity` for phi-LSTM and "
        "`search.no_repeat_content_words=true` for flat."
        + " The defaults show the image at every step, and add each model's tuned search."
        * (len(measured.unguarded) > 1)
    )
    yield f"`{measured.signature}`"


def _stopping(measured: Measured) -> Iterator[str]:
    """A run that was stopped by its number of epochs may not have converged."""
    rows = [row for block in measured.unguarded for row in block.rows.values()]
    runs = {seed.run.path: seed.run for row in rows for seed in row.seeds}.values()
    stopped = sum(run.history()[-1]["epoch"] == run.config()["train"]["epochs"] for run in runs)
    if stopped:
        yield wrap(
            f"Of the {len(runs)} runs, {stopped} ended at `train.epochs`, and not because their "
            "validation had ceased to improve. So the verdicts are about models that are stopped "
            "there, and may not hold for longer training."
        )


def _spice(measured: Measured) -> Iterator[str]:
    if not measured.blocks[0].rows[PLAIN].values("spice"):
        yield "Not computed. It needs `--spice`, Java and CoreNLP's models."
        return
    yield _figures_table(measured, SPICE_SCORES)
    yield "The paper says that phrases help with objects, attributes, sizes and colours on COCO."
    yield from _claims(measured, SPICE_CLAIMS, SPICE_SCORES)


def _claims(measured: Measured, claims: Sequence[Claim], names: Mapping[str, str]) -> Iterator[str]:
    paper = published(measured.config.data.name)
    for block in measured.blocks:
        lines = []
        for claim in claims:
            gap = papers_gap(claim, paper)
            cells = [
                str(judge(claim, block, name) or "not computed") if name in claim.rows else ""
                for name in (PLAIN, REFINED)
            ]
            lines.append([claim.text, names[claim.figure], f"{gap:+.1f}" if gap else "", *cells])
        yield table([block.title, "Figure", "The paper", PLAIN, REFINED], lines)


def _figures_table(measured: Measured, columns: Mapping[str, str]) -> str:
    paper = published(measured.config.data.name)

    def line(name: str, values: Values, beside: Mapping[str, float]) -> list[str]:
        theirs = {key: f" ({_cell(key, {key: [value]})})" for key, value in beside.items()}
        return [name, *(_cell(key, values) + theirs.get(key, "") for key in columns)]

    lines = []
    for block in measured.blocks:
        lines.append([f"**{block.title}**", *[""] * len(columns)])
        for name, row in block.rows.items():
            beside = paper.get(name, {}) if block is measured.blocks[0] else {}
            lines.append(line(name, {key: row.values(key) for key in columns}, beside))
    if data := {key: [x] for key, x in measured.references.items() if key in columns}:
        lines.append(line(f"**The {REFERENCES}**", data, paper.get(REFERENCES, {})))
    return table(["", *columns.values()], lines)


def _cell(key: str, row: Values) -> str:
    return over_seeds(row.get(key, ()), places=0 if key.endswith("words") else 1)


def _words_table(measured: Measured) -> str:
    lines = []
    for block in measured.unguarded:
        lines.append([f"**{block.title}**", "", ""])
        for name in (FLAT_3, PLAIN, REFINED):
            lists = block.rows[name].seeds[0].words.values()
            lines.append([name, *(", ".join(f"{w} {n}" for w, n in x.items()) for x in lists)])
    return table(["", "Rarest words used", "Commonest words never used"], lines)


def _refinement(measured: Measured) -> Iterator[str]:
    lines = []
    for block in measured.unguarded:
        counts = [seed.run.record()["refinement"] for seed in block.rows[REFINED].seeds]
        shares = {
            key: [100 * each[key] / max(each["phrases"], 1) for each in counts]
            for key in ("trimmed", "restored")
        }
        lines.append([block.recipe.title, *(_cell(key, shares) for key in shares)])
    yield table(["Refinement", "Phrases trimmed %", "Put back into their sentences %"], lines)
