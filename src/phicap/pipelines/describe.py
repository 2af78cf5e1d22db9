"""Describes what a data set holds and what is wrong with it, without opening a model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from phicap.chunking.chunkers.base import ChunkerSettings
from phicap.chunking.chunkers.builtin import BuiltinChunker
from phicap.chunking.pair import few_phrases
from phicap.data.captions import NOT_STANDARD, CaptionSet, problem
from phicap.data.copies import copy_groups
from phicap.data.identity import identify
from phicap.data.images import check_image
from phicap.data.settings import DataSettings
from phicap.data.shards.paths import photo_exists
from phicap.data.sources import load_captions
from phicap.errors import ImageError, PhicapError, first_line
from phicap.inputs.feature_files import open_features
from phicap.metrics.tokenizers import unfit
from phicap.pipelines.sizing import sized_settings
from phicap.pipelines.word_counts import count_words
from phicap.text.vocabulary import TextSettings
from phicap.utils.cpus import allowed_cpus
from phicap.utils.progress import in_batches
from phicap.utils.settings import parse_settings

CAPTIONS_CHUNKED = 500
READERS = 4


def describe(config: Mapping[str, Any], open_photos: bool = True) -> dict[str, Any]:
    data = parse_settings(DataSettings, config["data"], "data")
    captions = load_captions(data, open_photos)
    texts = {split: captions.captions(split) for split in captions.splits}
    settings = _text_settings(config["text"], len(texts["train"]))
    counts = {split: count_words(texts[split], settings.tokenize).words for split in texts}
    known = {word for word, count in counts["train"].items() if count >= settings.min_count}
    return {
        "source": str(captions.source),
        "files": list(captions.files),
        "first_pairs": [
            {"image": str(image), "caption": text} for image, text in captions.first_pairs
        ],
        "split_by": captions.split_by,
        "splits": {
            split: {"images": len(images), "captions": len(texts[split])}
            for split, images in captions.splits.items()
        },
        "vocabulary": len(known),
        "min_count": settings.min_count,
        "unknown_words": {split: _unknown_share(counts[split], known) for split in counts},
        "problems": _problems(captions, data, texts["train"] or texts["test"], open_photos),
    }


def _text_settings(values: dict[str, Any], training_captions: int) -> TextSettings:
    if values["min_count"] == "auto":
        values = values | {"min_count": sized_settings(training_captions, 0)["text.min_count"]}
    return parse_settings(TextSettings, values, "text")


def _problems(
    captions: CaptionSet, data: DataSettings, texts: Sequence[str], open_photos: bool
) -> list[str]:
    """Lists what is wrong with a data set. The score's tokenizer is tried on `texts`."""
    problems = [] if captions.comparable else [NOT_STANDARD]
    problems += captions.problems
    empty_splits = [split for split, images in captions.splits.items() if not images]
    problems += problem("Splits without images", empty_splits)
    if data.features:
        problems += _feature_problems(data.features, captions)
    else:
        problems += _photo_problems(captions, open_photos)
    problems += _caption_problems(captions)
    if warning := unfit(data.score_tokenizer, texts):
        problems.append(warning)
    return problems


def _unknown_share(counts: Counter[str], known: set[str]) -> float | None:
    unknown = sum(count for word, count in counts.items() if word not in known)
    return 100 * unknown / counts.total() if counts else None


def _feature_problems(path: Path, captions: CaptionSet) -> list[str]:
    try:
        open_features(path, captions).table(captions.images)
    except PhicapError as error:
        return [first_line(error).rstrip(".")]
    return []


def _photo_problems(captions: CaptionSet, open_photos: bool) -> list[str]:
    split_of = {}
    for split, images in captions.splits.items():
        for image in images:
            split_of[image.path] = split
    missing = {path for path in split_of if not photo_exists(path)}
    present = [path for path in split_of if path not in missing] if open_photos else []
    return [
        *problem(
            "Image files that are missing", [str(path) for path in split_of if path in missing]
        ),
        *problem("Image files that are unreadable", _unreadable(present)),
        *problem("Photos with a copy in another split", _leaks(present, split_of)),
    ]


def _unreadable(paths: list[Path]) -> list[str]:
    """Opens every photo, and names those that cannot be read, each with the cause."""
    unreadable: list[str] = []
    with ThreadPoolExecutor(min(READERS, allowed_cpus())) as pool:
        for batch in in_batches(paths, 100, "opening photos", "photos"):
            unreadable += filter(None, pool.map(_why_unreadable, batch))
    return unreadable


def _why_unreadable(path: Path) -> str | None:
    try:
        check_image(path)
    except ImageError as error:
        cause = str(error).removeprefix(f"Cannot read {path}: ").rstrip(".")
        return f"{path} ({cause})"
    return None


def _leaks(paths: list[Path], split_of: Mapping[Path, str]) -> list[str]:
    """Names each group of copies that lies in more than one split, as `a.jpg = b.jpg`."""
    copies = defaultdict(list)
    for path, group in zip(paths, copy_groups(identify(paths)), strict=True):
        copies[group].append(path)
    leaks = []
    for same_photo in copies.values():
        if len({split_of[path] for path in same_photo}) > 1:
            leaks.append(" = ".join(map(str, same_photo[:3])))
    return leaks


def _caption_problems(captions: CaptionSet) -> list[str]:
    repeating = []
    images_with = Counter[str]()
    for image in captions.images:
        distinct = {" ".join(text.lower().rstrip(" .").split()) for text in image.captions}
        images_with.update(distinct)
        if len(distinct) < len(image.captions):
            repeating.append(image.name)
    shared = sorted(
        ((count, text) for text, count in images_with.items() if count > 1), reverse=True
    )
    texts = captions.captions("train")
    sample = texts[:: 1 + len(texts) // CAPTIONS_CHUNKED]
    warning = few_phrases(BuiltinChunker(ChunkerSettings(name="builtin")).chunk(sample))
    return [
        *problem("Images with a repeated caption, which is kept", repeating),
        *problem(
            "Captions repeated across images, which are kept",
            [f"{text[:60]!r} ({count:,})" for count, text in shared],
        ),
        *([warning] if warning else []),
    ]
