"""The card that goes with an exported model."""

from collections.abc import Mapping, Sequence
from typing import Any

from phicap import __version__
from phicap.metrics import METRICS, few_images
from phicap.reports.comparison import escape_markdown
from phicap.runs.folder import RunFolder

SHOWN = ("bleu_4", "meteor", "rouge_l", "cider")


def model_card(run: RunFolder, scores: Mapping[str, Any], notes: Sequence[str]) -> str:
    """`scores` has the figures of each split that was scored."""
    config, members = run.config(), len(run.members())
    names = config["model"]["name"], run.encoder().name, config["data"]["name"]
    model, encoder, data = map(escape_markdown, names)
    lines = [
        *("---", "library_name: phicap", "pipeline_tag: image-to-text", "---", ""),
        f"# An image captioner: {model} on {encoder}\n",
        f"It was exported with phicap {__version__}"
        + (f", and joins {members} runs." if members > 1 else "."),
        f"It was trained on the data set {data}, and `config.yaml` has every setting.\n",
        "```sh\nphicap caption photo.jpg --run THIS_FILE_OR_FOLDER\n```\n",
        *(f"{escape_markdown(note)}\n" for note in notes),
    ]
    if scored := {split: x for split, x in scores.items() if x.get("cider") is not None}:
        head = ["Split", "Images", *(METRICS[key] for key in SHOWN)]
        lines += ["## Scores\n", f"| {' | '.join(head)} |", "|---" * len(head) + "|"]
        for split, found in scored.items():
            cells = ("n/a" if found.get(key) is None else f"{found[key]:.1f}" for key in SHOWN)
            lines.append(f"| {split} | {found['images']:,} | {' | '.join(cells)} |")
        lines += ["", *filter(None, [few_images(min(x["images"] for x in scored.values()))]), ""]
    lines += [
        "## Limits and terms\n",
        "It knows only photos and words like those that it was trained on, and it repeats their",
        "biases. It may name things that are not there, which `phicap check` helps to find. The",
        "terms of its training data and of its encoder apply to it.",
    ]
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"
