"""The table of `phicap compare`, as text, Markdown, LaTeX or CSV."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from phicap.metrics import (
    LOWER_IS_BETTER,
    METRICS,
    ON_REQUEST,
    OVERLAP,
    SPICE_SCORES,
    WITHOUT_OVERLAP,
    few_images,
)
from phicap.metrics.plugin import OTHER_FIGURES
from phicap.metrics.significance import Estimate
from phicap.text.notebook import table_html
from phicap.utils.terminal import printable

ON_NEW_PHOTOS = {name: f"{name}_{WITHOUT_OVERLAP}" for name in ("bleu_4", "cider")}
"""These scores are given again for the photos that no row has learned from, under these keys."""
TITLES = METRICS | SPICE_SCORES | ON_REQUEST
TITLES |= {key: f"{METRICS[name]} without overlap" for name, key in ON_NEW_PHOTOS.items()}
SHOWN = ("bleu_1", "bleu_4", "meteor", "rouge_l", "cider", "spice", *ON_REQUEST)
HUMAN = "human"
LEVEL = 0.05
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}
FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Row:
    name: str
    sources: list[str]
    """One for each seed. The human row has none."""
    settings: dict[str, Any]
    """Those that differ from another row's."""
    scores: dict[str, Estimate]
    overlap_images: int = 0
    """How many of the scored photos it had learned from."""


@dataclass(frozen=True)
class Difference:
    """An image that the systems caption differently."""

    name: str
    photo: Path
    references: tuple[str, ...]
    captions: list[list[tuple[str, float]]]
    """For each row and seed, with that image's CIDEr-D."""


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    images: int
    resamples: int
    signature: str
    split: str | None = None
    columns: list[str] = field(default_factory=list)
    """The scores to show. Without any, the usual ones are."""
    overlap_images: int = 0
    """How many of the scored photos any row had learned from."""

    def as_text(self) -> str:
        return "\n".join([*aligned(self.cells()), "", self.legend(), self.signature])

    def as_markdown(self) -> str:
        head, *body = ([escape_markdown(cell) for cell in line] for line in self.cells())
        lines = [f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *body)]
        return "\n".join([*lines, "", escape_markdown(self.legend()), "", f"`{self.signature}`"])

    def as_latex(self) -> str:
        """Without the intervals. It shrinks only if it is wider than its column."""
        counts = 3 if self.overlap_images else 2  # The columns before the scores.
        head, *body = ([_latex(cell) for cell in line[:counts]] for line in self.cells())
        for name in self.shown:
            head.append(_latex(TITLES.get(name, name)))
            best = self._best(name)
            for line, row in zip(body, self.rows, strict=True):
                line.append(_latex_estimate(row.scores.get(name), best if row.sources else None))
        head, *body = ([" & ".join(line) + r" \\"] for line in (head, *body))
        return "\n".join(
            [
                r"% It needs \usepackage{booktabs,graphicx}. The best of a column is bold.",
                *(f"% {' '.join(note.split())}" for note in (self.legend(False), self.signature)),
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'r' * (counts - 1 + len(self.shown))}}}",
                *(r"\toprule", *head, r"\midrule", *(line for (line,) in body), r"\bottomrule"),
                r"\end{tabular}}",
            ]
        )

    def as_csv(self) -> str:
        parts = "", "_std", "_low", "_high", "_p"
        head = ["system", "seeds", "split", "images", *(x + y for x in self.shown for y in parts)]
        writer = csv.writer(file := io.StringIO(), lineterminator="\n")
        head += [OVERLAP] if self.overlap_images else []
        writer.writerow(map(_as_text, [*head, "signature"]))
        for row in self.rows:
            line: list[object] = [_as_text(row.name), len(row.sources), self.split, self.images]
            for found in map(row.scores.get, self.shown):
                line += [found.mean, found.std, *found.interval, found.p] if found else [None] * 5
            line += [row.overlap_images] if self.overlap_images else []
            writer.writerow([*line, self.signature])
        return file.getvalue().removesuffix("\n")

    def _repr_html_(self) -> str:
        return table_html(self.cells(), below=[self.legend(), self.signature])

    @property
    def shown(self) -> list[str]:
        scored = {name: None for row in self.rows for name in row.scores}
        added = [name for name in scored if name not in (*TITLES, *OTHER_FIGURES)]
        chosen = self.columns or [name for name in SHOWN if name in scored] + added
        again = [key for key in ON_NEW_PHOTOS.values() if key in scored and key not in chosen]
        return chosen + again

    def cells(self) -> list[list[str]]:
        corner = f"{self.split} split" if self.split else "system"
        counted = ["seeds", "overlap"] if self.overlap_images else ["seeds"]
        lines = [[corner, *counted, *(TITLES.get(name, name) for name in self.shown)]]
        for row in self.rows:
            scores = [_estimate(row.scores.get(name)) for name in self.shown]
            counts = [str(len(row.sources) or ""), str(row.overlap_images)][: len(counted)]
            lines.append([printable(" ".join(row.name.split())), *counts, *scores])
        return lines

    def legend(self, intervals: bool = True) -> str:
        seeds = [len(row.sources) for row in self.rows if row.sources]
        over = "images and seeds" if max(seeds) > 1 else "images"
        notes = ["Mean ± deviation over seeds" if max(seeds) > 1 else "Mean"]
        notes[0] += f" (95% interval, over {over})." if intervals else "."
        if self.rows[1:]:
            notes.append(f"* differs from the first row, p < {LEVEL}, over {over}.")
            if min(seeds) == 1:
                notes.append("A row with one seed cannot tell a method from a seed.")
        if self.overlap_images:
            notes.append(
                "The overlap counts the photos that a row has learned from, which lift its scores. "
                f"{self.images - self.overlap_images:,} photos are new to all rows."
            )
        keys = {key for row in self.rows for key in row.settings}
        named = " ".join(row.name for row in self.rows)
        if hidden := sorted(x for x in keys if f"{x.removesuffix('.name')}=" not in named):
            notes.append(f"The rows also differ in {', '.join(hidden)}.")
        if any(not row.sources for row in self.rows):
            notes.append("The human row has one reference fewer to match.")
        return " ".join([*notes, *filter(None, [few_images(self.images)])])

    def _best(self, name: str) -> str | None:
        """As it is printed, so that what looks equal is. A plug-in's direction is not known."""
        means = [row.scores[name].mean for row in self.rows if row.sources and name in row.scores]
        if len(means) < 2 or name not in (*TITLES, *OTHER_FIGURES):
            return None
        return f"{(min if name in LOWER_IS_BETTER else max)(means):.1f}"


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _is_starred(estimate: Estimate) -> bool:
    return estimate.p is not None and estimate.p < LEVEL


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    spread = "" if estimate.std is None else f" ± {estimate.std:.1f}"
    low, high = estimate.interval
    return f"{estimate.mean:.1f}{'*' * _is_starred(estimate)}{spread} ({low:.1f}, {high:.1f})"


def _latex_estimate(estimate: Estimate | None, best: str | None) -> str:
    if estimate is None:
        return "n/a"
    mean = f"{estimate.mean:.1f}"
    spread = "" if estimate.std is None else rf"{{\scriptsize$\,\pm${estimate.std:.1f}}}"
    return (
        (rf"\textbf{{{mean}}}" if mean == best else mean) + "$^*$" * _is_starred(estimate) + spread
    )


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    line = printable(" ".join(cell.split()))
    return f"'{line}" if line.startswith(FORMULA_STARTS) else line
