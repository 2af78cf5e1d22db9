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
from phicap.utils.spreadsheets import as_label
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
CSV_SUFFIXES = ("", "_std", "_low", "_high", "_p")


@dataclass(frozen=True)
class Row:
    """One system's line in the table."""

    name: str
    sources: list[str]
    """Where each seed's captions came from. The human row has no sources."""
    settings: dict[str, Any]
    """The settings in which this row differs from another."""
    scores: dict[str, Estimate]
    overlap_images: int = 0
    """How many of the scored photos this row's system had learned from."""


@dataclass(frozen=True)
class Difference:
    """An image that the systems caption differently."""

    name: str
    photo: Path
    references: tuple[str, ...]
    captions: list[list[tuple[str, float]]]
    """For each row and each of its seeds, the caption and its CIDEr-D."""


@dataclass(frozen=True)
class Comparison:
    """Several systems' scores on the same images."""

    rows: list[Row]
    images: int
    resamples: int
    signature: str
    split: str | None = None
    columns: list[str] = field(default_factory=list)
    """The scores to show. If it is empty, the usual ones are shown."""
    overlap_images: int = 0
    """How many of the scored photos any row had learned from."""

    def as_text(self) -> str:
        return "\n".join([*aligned(self.cells()), "", self.legend(), self.signature])

    def as_markdown(self) -> str:
        head, *body = self.cells()
        lines = [_markdown_line(cells) for cells in (head, ["---"] * len(head), *body)]
        return "\n".join([*lines, "", escape_markdown(self.legend()), "", f"`{self.signature}`"])

    def as_latex(self) -> str:
        """Returns the table without intervals. It shrinks only if it is wider than its column."""
        head, *body = self._latex_cells()
        notes = (self.legend(intervals=False), self.signature)
        alignment = "l" + "r" * (len(head) - 1)
        return "\n".join(
            [
                r"% It needs \usepackage{booktabs,graphicx}. The best of a column is bold.",
                *(f"% {' '.join(note.split())}" for note in notes),
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{alignment}}}",
                r"\toprule",
                _latex_line(head),
                r"\midrule",
                *(_latex_line(cells) for cells in body),
                r"\bottomrule",
                r"\end{tabular}}",
            ]
        )

    def _latex_cells(self) -> list[list[str]]:
        """Returns the head's cells and then each row's, written in LaTeX."""
        columns_before_scores = 3 if self.overlap_images else 2
        lines = []
        for cells in self.cells():
            lines.append([_latex(cell) for cell in cells[:columns_before_scores]])
        head, *body = lines
        for name in self.shown:
            head.append(_latex(TITLES.get(name, name)))
            best = self._best(name)
            for line, row in zip(body, self.rows, strict=True):
                line.append(_latex_estimate(row.scores.get(name), best if row.sources else None))
        return [head, *body]

    def as_csv(self) -> str:
        head = ["system", "seeds", "split", "images"]
        for name in self.shown:
            head += [name + suffix for suffix in CSV_SUFFIXES]
        if self.overlap_images:
            head.append(OVERLAP)
        file = io.StringIO()
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_label, [*head, "signature"]))
        for row in self.rows:
            line: list[object] = [as_label(row.name), len(row.sources), self.split, self.images]
            for name in self.shown:
                line += _csv_estimate(row.scores.get(name))
            if self.overlap_images:
                line.append(row.overlap_images)
            writer.writerow([*line, self.signature])
        return file.getvalue().removesuffix("\n")

    def _repr_html_(self) -> str:
        return table_html(self.cells(), below=[self.legend(), self.signature])

    @property
    def shown(self) -> list[str]:
        """The names of the scores that have a column, in order."""
        scored = {name: None for row in self.rows for name in row.scores}
        usual = [name for name in SHOWN if name in scored]
        from_plugins = [name for name in scored if name not in (*TITLES, *OTHER_FIGURES)]
        chosen = self.columns or usual + from_plugins
        on_new_photos = [
            key for key in ON_NEW_PHOTOS.values() if key in scored and key not in chosen
        ]
        return on_new_photos + chosen  # A wide table must not hide the scores that can be trusted.

    def cells(self) -> list[list[str]]:
        """Returns the head's cells and then each row's, as plain text."""
        corner = f"{self.split} split" if self.split else "system"
        counted = ["seeds", "overlap"] if self.overlap_images else ["seeds"]
        lines = [[corner, *counted, *(TITLES.get(name, name) for name in self.shown)]]
        for row in self.rows:
            scores = [_estimate(row.scores.get(name)) for name in self.shown]
            counts = [str(len(row.sources)) if row.sources else ""]
            if self.overlap_images:
                counts.append(str(row.overlap_images))
            lines.append([printable(" ".join(row.name.split())), *counts, *scores])
        return lines

    def legend(self, intervals: bool = True) -> str:
        """Returns the notes that go below the table, as one paragraph."""
        seeds = [len(row.sources) for row in self.rows if row.sources]
        over = "images and seeds" if max(seeds) > 1 else "images"
        notes = ["Mean ± deviation over seeds" if max(seeds) > 1 else "Mean"]
        notes[0] += f" (95% interval, over {over})." if intervals else "."
        if len(self.rows) > 1:
            notes.append(f"* differs from the first row, p < {LEVEL}, over {over}.")
            if min(seeds) == 1:
                notes.append("A row with one seed cannot tell a method from a seed.")
        if self.overlap_images:
            notes.append(
                "The overlap counts the photos that a row has learned from, which lift its scores. "
                f"{self.images - self.overlap_images:,} photos are new to all rows."
            )
        hidden = self._unnamed_settings()
        if hidden:
            notes.append(f"The rows also differ in {', '.join(hidden)}.")
        if any(not row.sources for row in self.rows):
            notes.append("The human row has one reference fewer to match.")
        warning = few_images(self.images)
        if warning:
            notes.append(warning)
        return " ".join(notes)

    def _unnamed_settings(self) -> list[str]:
        """Returns the keys in which the rows differ, but which no row's name shows."""
        keys = {key for row in self.rows for key in row.settings}
        names = " ".join(row.name for row in self.rows)
        return sorted(key for key in keys if f"{key.removesuffix('.name')}=" not in names)

    def _best(self, name: str) -> str | None:
        """Returns a column's best mean as it is printed, so that means that look equal tie.

        Returns None if fewer than two systems have the score, or if it is a plug-in's, whose
        direction is not known.
        """
        means = [row.scores[name].mean for row in self.rows if row.sources and name in row.scores]
        if len(means) < 2 or name not in (*TITLES, *OTHER_FIGURES):
            return None
        best = min(means) if name in LOWER_IS_BETTER else max(means)
        return f"{best:.1f}"


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """Returns a line for each row of cells, padded so that the columns line up."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _is_starred(estimate: Estimate) -> bool:
    return estimate.p is not None and estimate.p < LEVEL


def _estimate(estimate: Estimate | None) -> str:
    """Returns a cell of plain text, such as `25.1* ± 0.3 (24.2, 26.0)`."""
    if estimate is None:
        return "n/a"
    spread = "" if estimate.std is None else f" ± {estimate.std:.1f}"
    low, high = estimate.interval
    star = "*" if _is_starred(estimate) else ""
    return f"{estimate.mean:.1f}{star}{spread} ({low:.1f}, {high:.1f})"


def _latex_estimate(estimate: Estimate | None, best: str | None) -> str:
    """Returns a cell of LaTeX, whose mean is bold if it prints as `best`."""
    if estimate is None:
        return "n/a"
    mean = f"{estimate.mean:.1f}"
    spread = "" if estimate.std is None else rf"{{\scriptsize$\,\pm${estimate.std:.1f}}}"
    star = "$^*$" if _is_starred(estimate) else ""
    if mean == best:
        mean = rf"\textbf{{{mean}}}"
    return mean + star + spread


def _csv_estimate(estimate: Estimate | None) -> list[float | None]:
    """Returns a value for each of `CSV_SUFFIXES`."""
    if estimate is None:
        return [None] * len(CSV_SUFFIXES)
    return [estimate.mean, estimate.std, *estimate.interval, estimate.p]


def _markdown_line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape_markdown, cells))} |"


def _latex_line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)


def _latex(text: str) -> str:
    """Returns the text with LaTeX's special characters escaped."""
    return "".join(LATEX.get(character, character) for character in text)
