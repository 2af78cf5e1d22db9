"""Scores of captions against references."""

METRICS = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
}
ON_REQUEST = {
    "chair_s": "CHAIRs",
    "chair_i": "CHAIRi",
    "image_score": "Image",
    "ref_image_score": "RefImage",
    "supported": "Supported",
    "mbleu": "mBLEU",
    "distinct_1": "Div-1",
    "distinct_2": "Div-2",
}
OVERLAP, WITHOUT_OVERLAP = "overlap_images", "without_overlap"
"""How many of the scored photos a model had learned from, and its scores on the others."""
FEW_IMAGES = 100
LOWER_IS_BETTER = ("chair_s", "chair_i", "mbleu")
# Computed only on request, because SPICE is slow.
SPICE_SCORES = {
    "spice": "SPICE",
    "spice_precision": "precision",
    "spice_recall": "recall",
    "spice_object": "object",
    "spice_relation": "relation",
    "spice_attribute": "attribute",
    "spice_size": "size",
    "spice_color": "color",
    "spice_cardinality": "cardinality",
}


def few_images(count: int) -> str | None:
    """The warning that goes with a score on so many images, if any does."""
    if count >= FEW_IMAGES:
        return None
    return (
        f"Scores on {count} image{'s' * (count != 1)} are mostly chance. CIDEr-D means little on "
        "so few images: it weighs words by their rarity among them."
    )
