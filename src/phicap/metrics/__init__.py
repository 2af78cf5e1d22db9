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
CHAIR_SCORES = {"chair_s": "CHAIRs", "chair_i": "CHAIRi"}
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
