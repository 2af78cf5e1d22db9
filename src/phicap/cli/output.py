"""Prints the commands' results."""

import json
from collections.abc import Mapping
from typing import Any

from phicap.metrics import METRICS, ON_REQUEST, OVERLAP, SPICE_SCORES, WITHOUT_OVERLAP, few_images
from phicap.metrics.plugin import OTHER_FIGURES
from phicap.utils.sharing import short_paths

FIGURES = {"unique": "unique %", "seen": "seen %", "length": "length", "words": "words"}
FAULTS = {"dangling": "end on a word such as `a` or `with`", "repeating": "repeat themselves"}
WORD_LISTS = {"rarest_used": "rarest words used", "commonest_unused": "commonest words never used"}


def print_json(value: object) -> None:
    print(json.dumps(value))


def _print_scores(metrics: Mapping[str, Any]) -> None:
    """Prints a line for each score, with the human score beside it if there is one."""
    human = metrics["human"] if isinstance(metrics.get("human"), dict) else {}
    known = {*METRICS, *SPICE_SCORES, *OTHER_FIGURES}
    if human:
        known.add("human")
    from_plugins = {key: key for key in metrics if key not in known}
    titles = METRICS | {"spice": "SPICE"} | from_plugins | ON_REQUEST | FIGURES
    for key, name in titles.items():
        if key in metrics:
            beside = f"  human {_number(human[key]):>5}" if key in human else ""
            print(f"{name:<9}{_number(metrics[key]):>6}{beside}{_aside(key, metrics)}")


def print_metrics(metrics: Mapping[str, Any]) -> None:
    _print_scores(metrics)
    if "dangling" in metrics:
        print("; ".join(f"{metrics[key]:.1f}% {fault}" for key, fault in FAULTS.items()))
    for key, name in WORD_LISTS.items():
        if metrics.get(key):
            words = ", ".join(f"{word} ({count})" for word, count in metrics[key].items())
            print(f"{name}: {words}")
    if metrics.get(OVERLAP):
        print(_overlap(metrics))
    if absent := metrics.get("without_result"):
        print(f"without a result: {absent:,} of {absent + metrics['images']:,} images")
    print(metrics["signature"])


def _overlap(metrics: Mapping[str, Any]) -> str:
    line = f"overlap: {metrics[OVERLAP]:,} of the {metrics['images']:,} photos were trained on"
    others = metrics.get(WITHOUT_OVERLAP)
    if not others:
        return line
    titles = METRICS | ON_REQUEST
    shown = [
        key for key in ("bleu_4", "meteor", "cider", *ON_REQUEST) if others.get(key) is not None
    ]
    scores = ", ".join(f"{titles[key]} {_number(others[key])}" for key in shown)
    return f"{line}. The other {others['images']:,} have {scores}"


def print_table(runs: Mapping[str, Mapping[str, Any]], split: str) -> None:
    """Prints a row for each run, with the figures that `compare` would show."""
    from phicap.reports.comparison import SHOWN, TITLES, aligned

    scored = dict.fromkeys(key for metrics in runs.values() for key in metrics)
    keys = [key for key in SHOWN if key in scored]
    keys += [key for key in scored if key not in (*TITLES, *OTHER_FIGURES, "human")]
    cells = [[f"{split} split", *(TITLES.get(key, key) for key in keys)]]
    runs = dict(zip(short_paths(runs), runs.values(), strict=True))
    for name, metrics in runs.items():
        cells.append([name, *(_number(metrics.get(key)) for key in keys)])
    first_run = next(iter(runs.values()))
    if human := first_run.get("human"):
        cells.append(["human", *(_number(human.get(key)) for key in keys)])
    notes = [few_images(min(metrics["images"] for metrics in runs.values()))]
    notes += [
        f"{name}: {_overlap(metrics)}" for name, metrics in runs.items() if metrics.get(OVERLAP)
    ]
    notes += dict.fromkeys(metrics["signature"] for metrics in runs.values())
    print(*aligned(cells), "", *filter(None, notes), sep="\n")


def _aside(key: str, metrics: Mapping[str, Any]) -> str:
    """Returns the remark in brackets that follows a score, if it has one."""
    if key == "spice" and metrics[key] is not None:
        parts = [f"{name} {_number(metrics[part])}" for part, name in SPICE_SCORES.items()]
        return f"  ({', '.join(parts[1:])})"
    if key == "cider" and metrics[key] is not None and few_images(metrics["images"]):
        return f"  (on too few images to trust: {metrics['images']})"
    unpenalised = metrics.get(f"{key}_no_bp")
    return "" if unpenalised is None else f"  ({unpenalised:.1f} without brevity penalty)"


def _number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.1f}" if isinstance(value, float) else str(value)
