"""Results, as they are printed."""

import json
from collections.abc import Mapping
from typing import Any

from phicap.metrics import METRICS, ON_REQUEST, SPICE_SCORES
from phicap.metrics.plugin import OTHER_FIGURES

FIGURES = {"unique": "unique %", "seen": "seen %", "length": "length", "words": "words"}
FAULTS = {"dangling": "end on a word such as `a` or `with`", "repeating": "repeat themselves"}
WORD_LISTS = {"rarest_used": "rarest words used", "commonest_unused": "commonest words never used"}


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_metrics(metrics: Mapping[str, Any]) -> None:
    human = metrics["human"] if isinstance(metrics.get("human"), dict) else {}
    known = (*METRICS, *SPICE_SCORES, *OTHER_FIGURES, *["human"] * bool(human))
    added = {key: key for key in metrics if key not in known}
    for key, name in (METRICS | {"spice": "SPICE"} | added | ON_REQUEST | FIGURES).items():
        if key in metrics:
            beside = f"  human {_number(human[key]):>5}" if key in human else ""
            print(f"{name:<9}{_number(metrics[key]):>6}{beside}{_aside(key, metrics)}")
    if "dangling" in metrics:
        print("; ".join(f"{metrics[key]:.1f}% {fault}" for key, fault in FAULTS.items()))
    for key, name in WORD_LISTS.items():
        if metrics.get(key):
            print(f"{name}: {', '.join(f'{word} ({n})' for word, n in metrics[key].items())}")
    print(metrics["signature"])


def _aside(key: str, metrics: Mapping[str, Any]) -> str:
    if key == "spice" and metrics[key] is not None:
        parts = [f"{name} {_number(metrics[part])}" for part, name in SPICE_SCORES.items()]
        return f"  ({', '.join(parts[1:])})"
    unpenalised = metrics.get(f"{key}_no_bp")
    return "" if unpenalised is None else f"  ({unpenalised:.1f} without brevity penalty)"


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)
