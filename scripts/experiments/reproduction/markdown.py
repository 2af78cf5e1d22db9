"""What the results pages have in common."""

import json
import shlex
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from phicap.launch.arguments import is_path_key, split_argument


def table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *lines))


def wrap(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def over_seeds(values: Sequence[float], places: int = 1) -> str:
    if not values:
        return ""
    spread = f" ± {stdev(values):.{places}f}" if len(values) > 1 else ""
    return f"{fmean(values):.{places}f}{spread}"


def as_typed(value: Any) -> str:
    """Returns a config's value as it is typed on the command line."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def as_keys(values: Mapping[str, Any]) -> str:
    typed = shlex.join(f"{key}={as_typed(value)}" for key, value in values.items())
    return f"`{typed}`" if typed else ""


def written_by(script: str, overrides: Sequence[str], seeds: int, split: str) -> str:
    shown = []
    for argument in overrides:
        prefix, key, _ = split_argument(argument)
        # Paths belong to one machine.
        shown.append(f"{prefix}{key}=PATH" if is_path_key(key) else argument)
    arguments = shlex.join([*shown, "--seeds", str(seeds), "--split", split])
    return f"This page is written by:\n\n    python scripts/{script} {arguments}"
