"""The figures of Tan and Chan's Tables II to IV, with VGG-16, on the test splits."""

from phicap.metrics import SPICE_SCORES
from reproduction.plan import FLAT_3, FLAT_20, PLAIN, REFINED

REFERENCES = "references"
# The paper assumes that its BLEU has no brevity penalty.
_SCORES = (
    "bleu_1_no_bp",
    "bleu_2_no_bp",
    "bleu_3_no_bp",
    "bleu_4_no_bp",
    "meteor",
    "rouge_l",
    "cider",
)
_NOVELTY = ("unique", "seen", "length", "known_words", "words")
_TABLES: list[tuple[str, tuple[str, ...], dict[str, tuple[float, ...]]]] = [
    ("flickr8k", _SCORES, {
        FLAT_3: (57.6, 39.2, 26.1, 17.5, 19.1),
        FLAT_20: (56.2, 38.0, 25.3, 16.7, 19.0),
        PLAIN: (61.5, 43.1, 29.6, 19.7, 19.9),
        REFINED: (62.7, 44.4, 30.7, 20.8, 20.2),
    }),
    ("flickr30k", _SCORES, {
        FLAT_3: (57.0, 38.5, 25.9, 17.3, 17.3),
        FLAT_20: (57.0, 38.3, 25.7, 17.3, 17.8),
        PLAIN: (60.6, 41.2, 27.8, 18.6, 18.1),
        REFINED: (61.5, 42.1, 28.6, 19.3, 18.2),
    }),
    ("coco", _SCORES, {
        FLAT_3: (65.2, 47.5, 34.3, 25.2, 22.6, 49.3, 78),
        FLAT_20: (61.7, 43.7, 31.4, 23.1, 22.4, 47.7, 72),
        REFINED: (66.6, 48.9, 35.5, 25.8, 23.1, 49.7, 82),
    }),
    ("coco", tuple(SPICE_SCORES), {
        FLAT_3: (15.4, 39.5, 9.8, 29.3, 3.9, 5.9, 2.5, 6.2, 0.5),
        FLAT_20: (15.0, 38.6, 9.5, 28.4, 3.3, 6.4, 2.3, 7.0, 0.0),
        REFINED: (16.5, 44.9, 10.4, 31.0, 3.8, 7.6, 3.6, 10.0, 0.2),
    }),
    ("flickr8k", _NOVELTY, {
        REFERENCES: (99.84, 1.2, 10.87, 1919, 3147),
        FLAT_3: (58.7, 10.8, 11.06, 196),
        FLAT_20: (54.4, 12.2, 11.54, 201),
        REFINED: (67.7, 7.4, 9.72, 212),
    }),
    ("flickr30k", _NOVELTY, {
        REFERENCES: (99.96, 0.3, 12.39, 3561, 4204),
        FLAT_3: (65.7, 10.7, 12.40, 348),
        FLAT_20: (58.9, 9.4, 12.81, 328),
        REFINED: (77.2, 9.3, 11.07, 375),
    }),
    ("coco", _NOVELTY, {
        REFERENCES: (99.22, 5.56, 10.44, 5949, 7241),
        FLAT_3: (38.06, 63.54, 10.12, 517),
        FLAT_20: (24.54, 77.32, 10.60, 457),
        REFINED: (46.42, 48.54, 9.81, 548),
    }),
]  # fmt: skip


def published(data: str) -> dict[str, dict[str, float]]:
    """By row, then by figure. A short row lacks the last figures."""
    rows: dict[str, dict[str, float]] = {}
    for name, columns, table in _TABLES:
        for row, values in table.items() if name == data else ():
            rows.setdefault(row, {}).update(zip(columns, values, strict=False))
    return rows
