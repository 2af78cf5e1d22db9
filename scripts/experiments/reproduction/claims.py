"""The paper's claims, each as a gap between two rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from phicap.metrics.significance import bootstrap
from phicap.reports.comparison import LEVEL
from reproduction.measure import Block, Row
from reproduction.plan import FLAT_3, FLAT_20, FLAT_TUNED, PLAIN, REFINED

RESAMPLES = 1000
FLATS = (FLAT_3, FLAT_20, FLAT_TUNED)


@dataclass(frozen=True)
class Claim:
    text: str
    figure: str
    rivals: tuple[str, ...]
    """The one that is best on the figure is taken."""
    rows: tuple[str, ...] = (PLAIN, REFINED)
    direction: int = 1

    def rival(self, figures: Mapping[str, float]) -> str | None:
        known = [row for row in self.rivals if row in figures]
        return max(known, key=lambda row: self.direction * figures[row], default=None)


BETTER_BLEU = Claim("Better than flat", "bleu_4_no_bp", FLATS)
CLAIMS = (
    BETTER_BLEU,
    Claim("Better than flat", "bleu_4", FLATS),
    Claim("Better than flat", "meteor", FLATS),
    Claim("Better than flat", "cider", FLATS),
    Claim("Refinement adds about a point", "bleu_4_no_bp", (PLAIN,), (REFINED,)),
    Claim("Refinement adds about a point", "bleu_4", (PLAIN,), (REFINED,)),
    Claim("More unique captions", "unique", FLATS),
    Claim("Fewer seen in training", "seen", FLATS, direction=-1),
)
SPICE_CLAIMS = (
    Claim("Better objects", "spice_object", FLATS),
    Claim("Better attributes", "spice_attribute", FLATS),
    Claim("Better sizes", "spice_size", FLATS),
    Claim("Better colours", "spice_color", FLATS),
)
"""Section VII-A makes these claims for COCO."""


@dataclass(frozen=True)
class Finding:
    gap: float
    p: float | None
    verdict: str

    def __str__(self) -> str:
        p = ""
        if self.p is not None:
            p = ", p < 0.001" if self.p < 0.001 else f", p = {self.p:.3f}"
        return f"**{self.verdict}** ({self.gap:+z.1f}{p})"


def judge(claim: Claim, block: Block, name: str) -> Finding | None:
    """None if the score could not run."""
    figure = claim.figure
    means = {key: row.mean(figure) for key, row in block.rows.items() if row.values(figure)}
    if (best := claim.rival(means)) is None:
        return None
    return weigh(block.rows[name], block.rows[best], figure, claim.direction)


def weigh(row: Row, rival: Row, figure: str, direction: int = 1) -> Finding:
    # Table IV's figures belong to the whole set of captions, so images cannot be resampled.
    estimate = bootstrap([rival.statistics, row.statistics], RESAMPLES)[1].get(figure)
    p = estimate.p if estimate else None
    pairs = zip(row.values(figure), rival.values(figure), strict=True)
    gains = [direction * (ours - theirs) for ours, theirs in pairs]
    return Finding(row.mean(figure) - rival.mean(figure), p, verdict(gains, p))


def verdict(gains: Sequence[float], p: float | None) -> str:
    """`gains` are positive for the seeds that favour the claim."""
    if p is None or p < LEVEL:
        if min(gains) > 0:
            return "holds"
        if max(gains) < 0:
            return "fails"
    return "not shown"


def papers_gap(claim: Claim, paper: Mapping[str, Mapping[str, float]]) -> float | None:
    figures = {name: row[claim.figure] for name, row in paper.items() if claim.figure in row}
    return refined_gap(claim, figures) if claim.rival(figures) else None


def refined_gap(claim: Claim, figures: Mapping[str, float]) -> float:
    """Returns refined phi-LSTM's figure minus that of its best rival, which `figures` must have."""
    rival = claim.rival(figures)
    assert rival
    return figures[REFINED] - figures[rival]
