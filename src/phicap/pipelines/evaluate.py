"""Captioning a split and scoring it."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from phicap import ranks
from phicap.data.captions import NOT_STANDARD, CaptionedImage, CaptionSet
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.errors import PhicapError
from phicap.files import cache_key, write_json
from phicap.metrics import METRICS, SPICE_SCORES
from phicap.metrics.faults import faults
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel, SearchSettings
from phicap.pipelines.inputs import run_inputs
from phicap.progress import shared_batches
from phicap.runs.folder import PLACE_KEYS, RunFolder
from phicap.runs.neighbours import has_neighbours, keep_neighbours, load_neighbours
from phicap.runs.trained import TrainedRun, stored_config
from phicap.settings import flatten, parse_settings
from phicap.text.tokens import tokenize
from phicap.vision.features import Features
from phicap.vision.rows import Rows

DATA_KEYS = (
    *("root", "captions", "images", "features", "shuffle_features", "skip_missing"),
    *("image_column", "caption_column", "split_column"),
)
OVERRIDABLE = tuple(f"data.{key}" for key in DATA_KEYS)

log = logging.getLogger(__name__)


def evaluate(
    path: Path, split: str, overrides: Mapping[str, Any], spice: bool = False
) -> tuple[dict[str, Any], int]:
    """Returns the scores, and how many photos were left out as unreadable."""
    run = TrainedRun.load(path, overrides, OVERRIDABLE)
    data = parse_settings(DataSettings, run.config["data"], "data")
    listed = load_captions(data)
    listed.require(split)
    if run.search.consensus and split == "train":
        log.warning("With search.consensus, each training image is ranked by its own references.")
    if not listed.comparable:
        log.warning("%s. The splits are by %s.", NOT_STANDARD, listed.split_by)
    fingerprint = listed.fingerprint(split)
    is_other = run.folder.record().get("data", {}).get(split, fingerprint) != fingerprint
    if is_other:
        log.info("These are not the images and captions that the run's %s split had.", split)
    # Another data set's results must not take the place of the run's own.
    is_named = bool(overrides.keys() & {"data.root", "data.captions", "data.caption_column"})
    apart = is_named and (is_other or not listed.captions("train"))
    _recall_neighbours(run, listed, data)
    captions, features = run_inputs(run, listed, split, data)
    metrics = score_split(run, captions, split, features, spice, fingerprint if apart else None)
    return metrics, len(listed.images) - len(captions.images)


def results_file(path: Path, split: str, overrides: Mapping[str, Any]) -> Path:
    """The run's captions of a split, unscored. They are made unless the run holds them."""
    run = TrainedRun.load(path, overrides)
    file = run.folder.captions(_results_name(run, split))
    if not file.exists():
        data = parse_settings(DataSettings, run.config["data"], "data")
        _recall_neighbours(run, listed := load_captions(data), data)
        captions, features = run_inputs(run, listed, split, data)
        texts = caption_all(run.model, run.search, features)
        write_json(file, _results(captions.require(split), texts))
    return file


def _recall_neighbours(run: TrainedRun, listed: CaptionSet, data: DataSettings) -> None:
    if not run.search.consensus:
        return
    if not has_neighbours(run.folder):
        ours = run.folder.record().get("data", {}).get("train")
        if not listed.captions("train") or ours not in (None, listed.fingerprint("train")):
            raise PhicapError("search.consensus needs the training split that the run had.")
        own = data.model_copy(
            update={"shuffle_features": run.folder.config()["data"]["shuffle_features"]}
        )
        remember_training(run.folder, *run_inputs(run, listed, "train", own))
    run.model.neighbours = load_neighbours(run.folder)


def remember_training(folder: RunFolder, captions: CaptionSet, features: Rows) -> None:
    assert isinstance(features, Features)
    texts = [image.captions for image in captions.require("train")]
    ranks.on_first(lambda: keep_neighbours(folder, features.vectors(range(len(texts))), texts))


def score_split(
    run: TrainedRun,
    captions: CaptionSet,
    split: str,
    features: Rows,
    spice: bool = False,
    other_data: str | None = None,
) -> dict[str, Any]:
    """Also writes the captions and the scores into the run folder."""
    texts = caption_all(run.model, run.search, features)
    return ranks.on_first(lambda: _score(run, captions, split, texts, spice, other_data))


def _score(
    run: TrainedRun,
    captions: CaptionSet,
    split: str,
    texts: list[str],
    spice: bool,
    other_data: str | None,
) -> dict[str, Any]:
    images = captions.require(split)
    name = _results_name(run, split) + (f"-data={other_data[:8]}" if other_data else "")
    file, has_references = run.folder.captions(name), bool(images[0].captions)
    if has_references:
        log.info("Scoring %d captions of the %s split.", len(texts), split)
        scorer = Scorer([image.captions for image in images])
        scores, signature = (
            scorer.scores(texts, spice),
            scorer.signature(split, captions.comparable),
        )
    else:
        log.info("The %s split has no references to score by. Its results file is %s.", split, file)
        scores = dict.fromkeys([*METRICS, *(SPICE_SCORES if spice else ())])
        signature = f"split:{split}|images:{len(images)}|references:0"
    training = [tokenize(caption) for caption in captions.captions("train")]
    metrics = {
        **scores,
        **novelty(texts, training),
        **faults(texts),
        **word_use(texts, training),
        **({} if training else {"seen": None}),
        "images": len(images),
        "signature": signature,
    }
    try:
        write_json(file, _results(images, texts))
        write_json(run.folder.path / f"metrics-{name}.json", metrics)
        log.info("Wrote captions-%s.json and metrics-%s.json in %s.", name, name, run.folder.path)
    except OSError as error:
        if not has_references:  # Then that file is all that was asked for.
            raise
        log.warning("The results were not saved in %s: %s.", run.folder.path, error.strerror)
    return metrics


def caption_all(model: CaptionModel[Any], search: SearchSettings, features: Rows) -> list[str]:
    def texts(images: Sequence[int]) -> list[str]:
        return [caption.text for caption in model.caption(features[images], search)]

    images, size = range(len(features)), search.images_per_batch
    return shared_batches(texts, images, size, "captioning", "images")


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
    used["encoder.reduce_jpegs"] = run.config["encoder"]["reduce_jpegs"]
    changed = sorted(x for x, y in used.items() if y != stored.get(x, y) and x not in PLACE_KEYS)
    if (phrases := run.config["data"].get("phrases")) != stored.get("data.phrases"):
        used["data.phrases"] = phrases and cache_key(str(Path(phrases).resolve()))[:8]
        changed.append("data.phrases")
    return "-".join([split, *(f"{key.partition('.')[2]}={used[key]}" for key in changed)])
