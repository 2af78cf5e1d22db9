"""The card that goes with an exported model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from phicap import __version__
from phicap.metrics import METRICS, OVERLAP, WITHOUT_OVERLAP, few_images
from phicap.reports.comparison import escape_markdown
from phicap.runs.folder import RunFolder
from phicap.runs.terms import TERMS, terms_of

SHOWN = ("bleu_4", "meteor", "rouge_l", "cider")
Scores = Mapping[str, Mapping[str, Any]]
"""The figures of each split that was scored."""


def model_card(run: RunFolder, scores: Scores, notes: Sequence[str]) -> str:
    """Returns the card as Markdown, with the front matter that the Hugging Face Hub reads."""
    config = run.config()
    members = len(run.members())
    terms = [TERMS[name] for name in terms_of(run)]
    names = config["model"]["name"], run.encoder().name, config["data"]["name"]
    model, encoder, data = map(escape_markdown, names)
    joins = f", and joins {members} runs" if members > 1 else ""
    scored = {
        split: figures for split, figures in scores.items() if figures.get("cider") is not None
    }
    lines = [
        *_front_matter(non_commercial=bool(terms)),
        f"# An image captioner: {model} on {encoder}\n",
        f"It was exported with phicap {__version__}{joins}.",
        f"It was trained on the data set {data}, and `config.yaml` has every setting.\n",
        "```sh\nphicap caption photo.jpg --run THIS_FILE_OR_FOLDER\n```\n",
        *(f"{escape_markdown(note)}\n" for note in notes),
        *_scores(scored),
        "## Limits and terms\n",
        "It knows only photos and words like those that it was trained on, and it repeats their",
        "biases. It may name things that are not there, which `phicap check` helps to find. The",
        "terms of its training data and of its encoder apply to it.",
    ]
    if terms:
        lines += ["", "**Use it only for non-commercial research.**", ""]
        lines += [f"- {text}" for text in terms]
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"


def _front_matter(non_commercial: bool) -> list[str]:
    fields = ["library_name: phicap", "pipeline_tag: image-to-text"]
    if non_commercial:
        fields += ["license: other", "license_name: non-commercial-research"]
    return ["---", *fields, "---", ""]


def _scores(scores: Scores) -> Iterator[str]:
    """Yields the lines of the section on scores, or nothing if no split was scored."""
    if not scores:
        return
    head = ["Split", "Images", *(METRICS[key] for key in SHOWN)]
    yield "## Scores\n"
    yield f"| {' | '.join(head)} |"
    yield "|---" * len(head) + "|"
    for split, figures in scores.items():
        yield _row(split, figures)
        if figures.get(WITHOUT_OVERLAP):
            yield _row(f"{split}, without overlap", figures[WITHOUT_OVERLAP])
    yield ""
    for split, figures in scores.items():
        if figures.get(OVERLAP):
            yield (
                f"It had learned from {figures[OVERLAP]:,} of the {figures['images']:,} {split} "
                "photos. That overlap lifts its scores on the whole split."
            )
    yield few_images(min(figures["images"] for figures in scores.values())) or ""
    yield ""


def _row(name: str, figures: Mapping[str, Any]) -> str:
    cells = ("n/a" if figures.get(key) is None else f"{figures[key]:.1f}" for key in SHOWN)
    return f"| {name} | {figures['images']:,} | {' | '.join(cells)} |"
