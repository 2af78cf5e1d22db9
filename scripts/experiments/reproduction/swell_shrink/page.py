"""Scoring the systems, and their results page in Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from phicap.data.references import References
from phicap.data.results import read_results
from phicap.data.sources import load_captions
from phicap.metrics import METRICS
from phicap.metrics.scores import Scorer
from phicap.pipelines.config import Config
from phicap.reports.comparison import LEVEL, escape_markdown
from phicap.runs.folder import RunFolder
from phicap.utils.files import write_bytes
from reproduction.claims import weigh
from reproduction.markdown import over_seeds, table, wrap, written_by
from reproduction.measure import Row, Seed
from reproduction.swell_shrink import plan
from reproduction.swell_shrink.plan import COUNTS, ORDERS, PAPER, System, ordered, summary_first

Rows = Mapping[System, Row]


def write_page(
    path: Path, files: Mapping[System, list[Path]], split: str, overrides: Sequence[str], note: str
) -> None:
    run, seeds = RunFolder(files[plan.GREEDY][0].parent), len(files[plan.GREEDY])
    config, swell = Config.parse(run.config()), run.record()["swell"]
    rows, signature = _scored(config, files, split)
    flags = [flag for flag, systems in plan.PARTS.items() if flag and systems == list(files)]
    read = (
        f"a detector that looks for {swell['queries']:,} phrases"
        if "queries" in swell
        else f"trained on {swell['regions']:,} {swell['labels']} regions"
    )
    parts = [
        f"# The swell-shrink paper's experiments on {config.data.name}",
        written_by("experiments/reproduce_swell_shrink.py", [*overrides, *flags], seeds, split),
        wrap(
            f"The encoder is `{config.encoder.name}`. All systems read one swell, {read}, and "
            "have the same size, optimiser and epochs, and no `model.shortcut`. Figures are of the "
            f"{split} split"
            + (f", as the mean ± deviation over {seeds} seeds. " if seeds > 1 else ", one seed. ")
            + "The paper's are in brackets. They are of COCO, with VGG-16 and Visual Genome's "
            f"regions, so compare the gaps, not the scores. {escape_markdown(note)}"
        ),
        f"`{signature}`",
        "## The paper's claims",
        wrap(
            f"A claim holds if every seed favours it and p < {LEVEL} by a paired test over images "
            "and seeds. It fails if the same is true of its opposite. No p is corrected for the "
            "number of tests."
        ),
        table(["Claim", "The paper, CIDEr-D", "CIDEr-D", "BLEU-4"], _claims(rows)),
        "## Summarizers (Table 2)",
        "Search is greedy unless a row says otherwise.",
        table(
            ["", *(METRICS[figure] for figure in plan.TABLE_2_FIGURES)],
            (
                [name, *(_cell(rows, system, figure) for figure in plan.TABLE_2_FIGURES)]
                for system, (name, _) in plan.TABLE_2.items()
            ),
        ),
        "## Convergence",
        wrap(
            "Each run keeps the epoch that validated best. The loss is in bits a token. "
            + _convergence(files, config.train.epochs)
        ),
        table(
            ["", f"Best epoch of {config.train.epochs}", "Validation loss"],
            ([x, *_best(files[y])] for y, (x, _) in plan.TABLE_2.items() if y.beam == 1),
        ),
    ]
    parts += _tables_3_and_4(rows) if files.keys() - plan.TABLE_2.keys() else []
    write_bytes(path, ("\n\n".join(parts) + "\n").encode())


def _convergence(files: Mapping[System, list[Path]], epochs: int) -> str:
    """A run whose loss was still falling might have gained from more epochs."""
    runs = [RunFolder(folder) for folder in {file.parent for its in files.values() for file in its}]
    last = sum(run.record()["best"]["epoch"] == epochs for run in runs)
    return (
        f"Of the {len(runs)} runs, {last} were best at their last epoch. In its last two epochs, "
        f"no run's loss fell by more than {max(map(_last_gain, runs)):.3f}."
    )


def _last_gain(run: RunFolder) -> float:
    losses: list[float] = [x["val_loss"] for x in run.history() if x["stage"] == "model"]
    return losses[-3:][0] - min(losses[-2:])


def _best(files: Sequence[Path]) -> list[str]:
    best = [RunFolder(file.parent).record()["best"] for file in files]
    return [", ".join(str(x["epoch"]) for x in best), over_seeds([x["val_loss"] for x in best], 3)]


def _tables_3_and_4(rows: Rows) -> list[str]:
    return [
        "## Number and order of regions (Table 3)",
        "SF is salient first, AF adjacent first, and Inv the inverse of either.",
        _by_count(rows, {name: [ordered(x, k) for k in COUNTS] for x, name in ORDERS.items()}),
        "## Summary first or transformation first (Table 4)",
        _by_count(
            rows,
            {
                "Summary first": [summary_first(k) for k in COUNTS],
                "Transformation first": [ordered("salient_first", k) for k in COUNTS],
            },
        ),
    ]


def _scored(config: Config, files: Mapping[System, list[Path]], split: str) -> tuple[Rows, str]:
    captions = load_captions(config.data)
    known, scorer = References(captions), Scorer([x.captions for x in captions.require(split)])
    every = [file for its in files.values() for file in its]
    scored = scorer.statistics(
        [list(known.match(read_results(file)).captions.values()) for file in every]
    )
    seeds = {
        file: Seed.of(file, statistics) for file, statistics in zip(every, scored, strict=True)
    }
    rows = {system: Row([seeds[file] for file in its]) for system, its in files.items()}
    return rows, scorer.signature(split)


def _claims(rows: Rows) -> Iterator[list[str]]:
    for text, (system, rivals) in plan.CLAIMS.items():
        if not rows.keys() >= {system, *rivals}:
            continue
        gap = PAPER[system]["cider"] - max(PAPER[rival]["cider"] for rival in rivals)
        line = [text, f"{gap:+.1f}"]
        for figure in ("cider", "bleu_4"):
            best = max((rows[rival].mean(figure), rival) for rival in rivals)[1]
            line.append(str(weigh(rows[system], rows[best], figure)))
        yield line


def _by_count(rows: Rows, columns: Mapping[str, Sequence[System]]) -> str:
    lines = (
        [METRICS[figure], str(k), *(_cell(rows, its[at], figure) for its in columns.values())]
        for figure in plan.TABLES_3_AND_4
        for at, k in enumerate(COUNTS)
    )
    return table(["", "Regions", *columns], lines)


def _cell(rows: Rows, system: System, figure: str) -> str:
    paper = f" ({PAPER[system][figure]})" if figure in PAPER[system] else ""
    if system not in rows:
        return "not run" + paper
    return (over_seeds(rows[system].values(figure)) or "not computed") + paper
