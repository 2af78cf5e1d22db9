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
OVERLAP = "overlap_images"
"""The key for how many of the scored photos a model had learned from."""
WITHOUT_OVERLAP = "without_overlap"
"""The key for a model's scores on the photos that it had not learned from."""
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
    """Returns a warning if `count` images are too few to score on, or else None."""
    if count >= FEW_IMAGES:
        return None
    images = "image" if count == 1 else "images"
    return (
        f"Scores on {count} {images} are mostly chance. CIDEr-D means little on "
        "so few images: it weighs words by their rarity among them."
    )
