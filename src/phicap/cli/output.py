"""Results, as they are printed."""

import json
from collections.abc import Mapping
from typing import Any

METRIC_NAMES = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
    "unique": "unique %",
    "seen": "seen %",
    "length": "length",
    "words": "words",
}


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_metrics(metrics: Mapping[str, Any]) -> None:
    for key, name in METRIC_NAMES.items():
        value = metrics[key]
        shown = "n/a" if value is None else f"{value:.1f}" if isinstance(value, float) else value
        print(f"{name:<9}{shown:>6}")
    print(metrics["signature"])
