"""The page's plots."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from phicap.metrics import METRICS
from phicap.metrics.significance import bootstrap
from reproduction.claims import RESAMPLES
from reproduction.measure import Block
from reproduction.plan import FLAT_3, PLAIN, REFINED

NAMES = METRICS | {
    **{f"bleu_{n}_no_bp": f"BLEU-{n}, no penalty" for n in range(1, 5)},
    "unique": "Unique %",
    "seen": "Seen %",
    "length": "Length",
    "known_words": "Words in the vocabulary",
    "words": "Words",
}


def plot_scores(blocks: Sequence[Block], path: Path) -> None:
    shown = ("bleu_4_no_bp", "bleu_4", "cider")
    figure, panels = _panels(len(shown), 1.8 * len(blocks), share_y=True)
    labels: list[str] = []
    for number, block in enumerate(blocks):
        estimates = bootstrap([row.statistics for row in block.rows.values()], RESAMPLES)
        for (name, row), scores in zip(block.rows.items(), estimates, strict=True):
            place, label = len(labels), block.title if name == FLAT_3 else None
            labels.append(name)
            for panel, key in zip(panels, shown, strict=True):
                panel.plot(scores[key].interval, [place] * 2, color=f"C{number}", label=label)
                panel.plot(scores[key].mean, place, "o", color=f"C{number}")
                panel.plot(row.values(key), [place] * len(row.seeds), "k|")
                panel.set_title(NAMES[key])
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].invert_yaxis()
    _save(figure, path)


def plot_thresholds(blocks: Sequence[Block], path: Path) -> None:
    first = next(iter(blocks[0].thresholds.values()))
    shown = [key for key in ("bleu_4", "meteor", "rouge_l", "cider", "unique") if key in first]
    figure, panels = _panels(len(shown), 2.8)
    for panel, key in zip(panels, shown, strict=True):
        for block in blocks:
            values = [figures[key] for figures in block.thresholds.values()]
            panel.plot(list(block.thresholds), values, ".-", label=block.recipe.title)
        panel.set(title=NAMES[key], xlabel="T (log₂)")
    _save(figure, path)


def plot_curves(blocks: Sequence[Block], path: Path) -> None:
    """By validation CIDEr-D, or by the loss if training did not monitor that."""
    figure, panels = _panels(len(blocks), 3.2, share_y=True)
    for panel, block in zip(panels, blocks, strict=True):
        for number, name in enumerate((FLAT_3, PLAIN, REFINED)):
            for place, seed in enumerate(block.rows[name].seeds):
                epochs = [line for line in seed.run.history() if line["stage"] == "model"]
                key = "val_cider" if "val_cider" in epochs[0] else "val_loss"
                points = [[line[column] for line in epochs] for column in ("epoch", key)]
                label = None if place else name.removesuffix(", b=3")
                panel.plot(*points, ".-", color=f"C{number + 2}", linewidth=1, label=label)
        panel.set(title=block.recipe.title, xlabel="Epoch")
        panel.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    panels[0].set_ylabel("Validation CIDEr-D" if key == "val_cider" else "Validation loss")
    _save(figure, path)


def _panels(count: int, height: float, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, height), layout="constrained")
    return figure, list(figure.subplots(1, count, sharey=share_y, squeeze=False)[0])


def _save(figure: Figure, path: Path) -> None:
    for panel in figure.axes:
        panel.grid(alpha=0.3)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside lower center", ncols=min(len(labels), 3), frameon=False
    )
    figure.savefig(path, dpi=110)
