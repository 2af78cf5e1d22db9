"""What a data set holds and what is wrong with it, without opening a model."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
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
from phicap.data.sources import load_captions
from phicap.errors import ImageError, PhicapError, first_line
from phicap.inputs.feature_files import open_features
from phicap.metrics.tokenizers import unfit
from phicap.pipelines.sizing import sized_settings
from phicap.text.vocabulary import TextSettings, Vocabulary
from phicap.utils.cpus import allowed_cpus
from phicap.utils.progress import in_batches
from phicap.utils.settings import parse_settings

CAPTIONS_CHUNKED = 500
READERS = 4


def training_vocabulary(
    captions: CaptionSet, text: TextSettings, text_only: Sequence[str] = ()
) -> Vocabulary:
    tokens = map(text.tokenize, chain(captions.captions("train"), text_only))
    return Vocabulary.count(tokens, text.min_count, text.tokenize)


def describe(config: Mapping[str, Any], open_photos: bool = True) -> dict[str, Any]:
    data, text = parse_settings(DataSettings, config["data"], "data"), config["text"]
    captions = load_captions(data, open_photos)
    texts = {split: captions.captions(split) for split in captions.splits}
    if text["min_count"] == "auto":
        text = text | {"min_count": sized_settings(len(texts["train"]), 0)["text.min_count"]}
    settings = parse_settings(TextSettings, text, "text")
    min_count, tokenize = settings.min_count, settings.tokenize
    counts = {x: Counter(chain.from_iterable(map(tokenize, each))) for x, each in texts.items()}
    known = {word for word, count in counts["train"].items() if count >= min_count}
    return {
        "source": str(captions.source),
        "files": list(captions.files),
        "first_pairs": [{"image": str(x), "caption": y} for x, y in captions.first_pairs],
        "split_by": captions.split_by,
        "splits": {
            split: {"images": len(images), "captions": len(texts[split])}
            for split, images in captions.splits.items()
        },
        "vocabulary": len(known),
        "min_count": min_count,
        "unknown_words": {split: _unknown_share(each, known) for split, each in counts.items()},
        "problems": [
            *([] if captions.comparable else [NOT_STANDARD]),
            *captions.problems,
            *problem("Splits without images", [x for x, y in captions.splits.items() if not y]),
            *(_of_features(data.features, captions) if data.features else []),
            *([] if data.features else _of_photos(captions, open_photos)),
            *_of_captions(captions),
            *filter(None, [unfit(data.score_tokenizer, texts["train"] or texts["test"])]),
        ],
    }


def _unknown_share(counts: Counter[str], known: set[str]) -> float | None:
    unknown = sum(count for word, count in counts.items() if word not in known)
    return 100 * unknown / counts.total() if counts else None


def _of_features(path: Path, captions: CaptionSet) -> list[str]:
    try:
        open_features(path, captions).table(captions.images)
    except PhicapError as error:
        return [first_line(error).rstrip(".")]
    return []


def _of_photos(captions: CaptionSet, open_photos: bool) -> list[str]:
    splits = {image.path: split for split, images in captions.splits.items() for image in images}
    missing = {path for path in splits if not os.path.isfile(path)}
    unreadable: list[str] = []
    copies = defaultdict(list)
    present = [path for path in splits if path not in missing] if open_photos else []
    with ThreadPoolExecutor(min(READERS, allowed_cpus())) as pool:
        for batch in in_batches(present, 100, "opening photos", "photos"):
            unreadable += filter(None, pool.map(_examined, batch))
    for path, group in zip(present, copy_groups(identify(present)), strict=True):
        copies[group].append(path)
    leaks = [_equal(x) for x in copies.values() if len({splits[path] for path in x}) > 1]
    return [
        *problem("Image files that are missing", [str(x) for x in splits if x in missing]),
        *problem("Image files that are unreadable", unreadable),
        *problem("Photos with a copy in another split", leaks),
    ]


def _examined(path: Path) -> str | None:
    """Says why a photo is unreadable, if it is."""
    try:
        check_image(path)
    except ImageError as error:
        return f"{path} ({str(error).removeprefix(f'Cannot read {path}: ').rstrip('.')})"
    return None


def _equal(paths: Sequence[Path]) -> str:
    return " = ".join(map(str, paths[:3]))


def _of_captions(captions: CaptionSet) -> list[str]:
    repeating, owners = [], Counter[str]()
    for image in captions.images:
        distinct = {" ".join(text.lower().rstrip(" .").split()) for text in image.captions}
        owners.update(distinct)
        if len(distinct) < len(image.captions):
            repeating.append(image.name)
    shared = sorted(((n, text) for text, n in owners.items() if n > 1), reverse=True)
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
