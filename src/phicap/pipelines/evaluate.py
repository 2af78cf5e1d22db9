"""Captioning a split and scoring it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from phicap.data.captions import CaptionedImage, CaptionSet
from phicap.data.sources import DataSettings, load_captions
from phicap.files import cache_key, write_json
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel, SearchSettings
from phicap.pipelines.inputs import run_inputs
from phicap.progress import in_batches
from phicap.runs.trained import TrainedRun, stored_config
from phicap.settings import flatten, parse_settings
from phicap.text.tokens import tokenize
from phicap.vision.rows import Rows

DATA_PATHS = ("data.root", "data.captions", "data.images", "data.features")
OVERRIDABLE = (*DATA_PATHS, "data.shuffle_features")

log = logging.getLogger(__name__)


def evaluate(
    path: Path, split: str, overrides: Mapping[str, Any], spice: bool = False
) -> dict[str, Any]:
    run = TrainedRun.load(path, overrides, OVERRIDABLE)
    captions, features = _split_of(run, split)
    return score_split(run, captions, split, features, spice)


def results_file(path: Path, split: str, overrides: Mapping[str, Any]) -> Path:
    """The run's captions of a split, unscored. They are made unless the run holds them."""
    run = TrainedRun.load(path, overrides)
    file = run.folder.captions(_results_name(run, split))
    if not file.exists():
        captions, features = _split_of(run, split)
        texts = caption_all(run.model, run.search, features)
        write_json(file, _results(captions.require(split), texts))
    return file


def score_split(
    run: TrainedRun, captions: CaptionSet, split: str, features: Rows, spice: bool = False
) -> dict[str, Any]:
    """Also writes the captions and the scores into the run folder."""
    images = captions.require(split)
    texts = caption_all(run.model, run.search, features)
    log.info("Scoring %d captions of the %s split.", len(texts), split)
    scorer = Scorer([image.captions for image in images])
    training = [tokenize(caption) for caption in captions.captions("train")]
    metrics = {
        **scorer.scores(texts, spice),
        **novelty(texts, training),
        **word_use(texts, training),
        "images": len(images),
        "signature": scorer.signature(split),
    }
    name = _results_name(run, split)
    try:
        write_json(run.folder.captions(name), _results(images, texts))
        write_json(run.folder.path / f"metrics-{name}.json", metrics)
        log.info("Wrote captions-%s.json and metrics-%s.json in %s.", name, name, run.folder.path)
    except OSError as error:
        log.warning("The results were not saved in %s: %s.", run.folder.path, error.strerror)
    return metrics


def caption_all(model: CaptionModel[Any], search: SearchSettings, features: Rows) -> list[str]:
    batches = in_batches(range(len(features)), search.images_per_batch, "captioning", "images")
    return [caption.text for batch in batches for caption in model.caption(features[batch], search)]


def _split_of(run: TrainedRun, split: str) -> tuple[CaptionSet, Rows]:
    data = parse_settings(DataSettings, run.config["data"], "data")
    captions = load_captions(data)
    return captions, run_inputs(run, captions, split, data)


def _results(images: list[CaptionedImage], texts: list[str]) -> list[dict[str, Any]]:
    return [
        {"image_id": image.image_id, "caption": text}
        for image, text in zip(images, texts, strict=True)
    ]


def _results_name(run: TrainedRun, split: str) -> str:
    """The overrides that change the captions name the files, so that none is overwritten."""
    stored = flatten(stored_config(run.folder))
    used = flatten({"search": run.search.model_dump()})
    used["data.shuffle_features"] = run.config["data"]["shuffle_features"]
    changed = sorted(key for key, value in used.items() if value != stored.get(key, value))
    if (phrases := run.config["data"].get("phrases")) != stored.get("data.phrases"):
        used["data.phrases"] = phrases and cache_key(str(Path(phrases).resolve()))[:8]
        changed.append("data.phrases")
    return "-".join([split, *(f"{key.partition('.')[2]}={used[key]}" for key in changed)])
