"""The table of `phicap compare`, as text, Markdown or LaTeX."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.metrics import METRICS, ON_REQUEST, SPICE_SCORES
from phicap.metrics.plugin import OTHER_FIGURES
from phicap.metrics.significance import Estimate
from phicap.text.notebook import table_html

SHOWN = ("bleu_1", "bleu_4", "meteor", "rouge_l", "cider", "spice", *ON_REQUEST)
HUMAN = "human"
LEVEL = 0.05
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}


@dataclass(frozen=True)
class Row:
    name: str
    sources: list[str]
    """One for each seed."""
    settings: dict[str, Any]
    """Those that differ from another row's."""
    scores: dict[str, Estimate]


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

    def as_text(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        return "\n".join([*lines, "", self.legend(), self.signature])

    def as_markdown(self) -> str:
        head, *body = ([escape_markdown(cell) for cell in line] for line in self.cells())
        lines = [f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *body)]
        return "\n".join([*lines, "", escape_markdown(self.legend()), "", f"`{self.signature}`"])

    def as_latex(self) -> str:
        cells = self.cells()
        head, *body = (" & ".join(map(_latex, line)) + r" \\" for line in cells)
        notes = [f"% {self.legend()}", f"% {self.signature}"]
        begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
        return "\n".join(
            [*notes, begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
        )

    def _repr_html_(self) -> str:
        return table_html(self.cells(), below=[self.legend(), self.signature])

    def cells(self) -> list[list[str]]:
        known, scored = (
            METRICS | SPICE_SCORES | ON_REQUEST,
            {x: None for row in self.rows for x in row.scores},
        )
        metrics = [name for name in SHOWN if name in scored]
        metrics += [name for name in scored if name not in (*known, *OTHER_FIGURES)]
        lines = [["system", "seeds", *(known.get(name, name) for name in metrics)]]
        for row in self.rows:
            scores = [_estimate(row.scores.get(name)) for name in metrics]
            lines.append([" ".join(row.name.split()), str(len(row.sources) or ""), *scores])
        return lines

    def legend(self) -> str:
        return (
            f"Mean ± deviation over seeds (95% interval, {self.resamples:,} resamples of images). "
            f"* differs from the first row, p < {LEVEL} (paired bootstrap)."
        )


def _estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    spread = "" if estimate.std is None else f" ± {estimate.std:.1f}"
    star = "*" if estimate.p is not None and estimate.p < LEVEL else ""
    low, high = estimate.interval
    return f"{estimate.mean:.1f}{star}{spread} ({low:.1f}, {high:.1f})"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
