"""Captioning a split and scoring it."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from phicap import ranks
from phicap.data.captions import NOT_STANDARD, CaptionedImage, CaptionSet
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.errors import PhicapError, some
from phicap.files import cache_key, read_json, write_json
from phicap.metrics import METRICS, SPICE_SCORES
from phicap.metrics.faults import faults
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionModel, SearchSettings
from phicap.pipelines.fingerprints import Fingerprints
from phicap.pipelines.inputs import run_inputs
from phicap.progress import shared_batches
from phicap.runs.folder import PLACE_KEYS, PROBE, RunFolder
from phicap.runs.neighbours import has_neighbours, keep_neighbours, load_neighbours
from phicap.runs.probe import require_probed_features
from phicap.runs.trained import TrainedRun, stored_config
from phicap.settings import flatten, parse_settings
from phicap.text.tokens import tokenize
from phicap.vision.features import Features
from phicap.vision.rows import Rows

DATA_KEYS = (
    *("root", "captions", "images", "features", "shuffle_features", "skip_missing"),
    *("image_column", "caption_column", "split_column", "table", "encoding", "score_tokenizer"),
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
    log.info("Read %s.", some(list(listed.files)))
    images, fingerprints = listed.splits[split], Fingerprints(listed, data, run.model.settings)
    _recall_neighbours(run, fingerprints, data)
    captions, features = run_inputs(run, listed, split, data, fingerprints.file)
    if split != "train":
        fingerprints.warn_of_overlap(split, _trained_on(run))
    texts = caption_all(run.model, run.search, features)

    def finish() -> dict[str, Any]:
        kept, name = captions.require(split), _results_name(run, split)
        if other := _other_inputs(run, fingerprints, split, _results(kept, texts)):
            log.warning("These are not the %s that the run's %s split had.", other, split)
            name += (
                f"-data={cache_key(listed.fingerprint(split), fingerprints.of_split(split))[:8]}"
            )
        references = [image.captions for image in kept]
        scorer = Scorer(references, data.score_tokenizer) if references[0] else None
        metrics = measured(scorer, captions, split, texts, spice)
        try:
            save_results(run.folder, name, kept, texts, metrics)
        except OSError as error:
            if not scorer:  # Then that file is all that was asked for.
                raise
            log.warning("The results were not saved in %s: %s.", run.folder.path, error.strerror)
        if not scorer:
            file = run.folder.captions(name)
            log.info(
                "The %s split has no references to score by. Its results file is %s.", split, file
            )
        return metrics

    return ranks.on_first(finish), len(images) - len(captions.splits[split])


def results_file(path: Path, split: str, overrides: Mapping[str, Any]) -> Path:
    """The run's captions of a split, unscored. They are made unless the run holds them."""
    run = TrainedRun.load(path, overrides)
    file = run.folder.captions(_results_name(run, split))
    if not file.exists():
        data = parse_settings(DataSettings, run.config["data"], "data")
        fingerprints = Fingerprints(listed := load_captions(data), data, run.model.settings)
        _recall_neighbours(run, fingerprints, data)
        captions, features = run_inputs(run, listed, split, data, fingerprints.file)
        results = _results(captions.require(split), caption_all(run.model, run.search, features))
        if other := _other_inputs(run, fingerprints, split, results):
            raise PhicapError(f"The {other} of the {split} split have changed since {path} began.")
        write_json(file, results)
    return file


def _other_inputs(
    run: TrainedRun, given: Fingerprints, split: str, results: list[dict[str, Any]] | None = None
) -> str | None:
    """What differs from all that the run had, if anything does."""
    record, listed = run.folder.record(), given.captions
    if record.get("data", {}).get(split) not in (None, listed.fingerprint(split)):
        return "images and captions"
    if (had := record.get("inputs", {}).get(split)) is not None:
        now = given.of_split(split)
        return " and ".join(x for x in {**now, **had} if had.get(x) != now.get(x)) or None
    # A run of an earlier release kept no digests. Its results, if any, show what it had.
    if results and (own := run.folder.captions(_results_name(run, split))).exists():
        return None if read_json(own) == results else "photos or features"
    was, now = run.folder.config()["data"], run.config["data"]
    if given.file and listed.splits["train"] and (run.folder.path / PROBE).exists():
        with suppress(PhicapError):
            require_probed_features(run.folder, listed.splits["train"], given.file)
            return None
        return "features"
    return next((x for x in ("features", "images") if was.get(x) != now.get(x)), None)


def _trained_on(run: TrainedRun) -> set[str]:
    """A run of an earlier release kept no digests, but its training split may still be there."""
    if (digests := run.folder.trained_on()) is not None:
        return digests
    for config in (run.config, run.folder.config()):
        with suppress(PhicapError):
            data = parse_settings(DataSettings, config["data"], "data")
            given = Fingerprints(load_captions(data), data, run.model.settings)
            if run.folder.record().get("data", {}).get("train") == given.captions.fingerprint(
                "train"
            ):
                return given.of_training_images()
    log.info("The run's training images are not known, so nothing checks that these are new to it.")
    return set()


def _recall_neighbours(run: TrainedRun, given: Fingerprints, data: DataSettings) -> None:
    if not run.search.consensus:
        return
    if not has_neighbours(run.folder):
        if not given.captions.captions("train") or _other_inputs(run, given, "train"):
            raise PhicapError("search.consensus needs the training split that the run had.")
        own = data.model_copy(
            update={"shuffle_features": run.folder.config()["data"]["shuffle_features"]}
        )
        remember_training(run.folder, *run_inputs(run, given.captions, "train", own, given.file))
    run.model.neighbours = load_neighbours(run.folder)


def remember_training(folder: RunFolder, captions: CaptionSet, features: Rows) -> None:
    assert isinstance(features, Features)
    texts = [image.captions for image in captions.require("train")]
    ranks.on_first(lambda: keep_neighbours(folder, features.vectors(range(len(texts))), texts))


def measured(
    scorer: Scorer | None, captions: CaptionSet, split: str, texts: list[str], spice: bool = False
) -> dict[str, Any]:
    """A split without references has no `scorer`."""
    if scorer:
        log.info("Scoring %d captions of the %s split.", len(texts), split)
        scores, signature = (
            scorer.scores(texts, spice),
            scorer.signature(split, captions.comparable),
        )
    else:
        scores = dict.fromkeys([*METRICS, *(SPICE_SCORES if spice else ())])
        signature = f"split:{split}|images:{len(texts)}|references:0"
    training = [tokenize(caption) for caption in captions.captions("train")]
    return {
        **scores,
        **novelty(texts, training),
        **faults(texts),
        **word_use(texts, training),
        **({} if training else {"seen": None}),
        "images": len(texts),
        "signature": signature,
    }


def save_results(
    folder: RunFolder,
    name: str,
    images: list[CaptionedImage],
    texts: list[str],
    metrics: Mapping[str, Any],
) -> None:
    write_json(folder.captions(name), _results(images, texts))
    write_json(folder.path / f"metrics-{name}.json", metrics)
    log.info("Wrote captions-%s.json and metrics-%s.json in %s.", name, name, folder.path)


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
    used |= {f"encoder.{x}": run.config["encoder"][x] for x in ("reduce_jpegs", "precision")}
    used["data.score_tokenizer"] = run.config["data"].get("score_tokenizer", "ptb")
    stored.setdefault("data.score_tokenizer", "ptb")
    changed = sorted(x for x, y in used.items() if y != stored.get(x, y) and x not in PLACE_KEYS)
    if (phrases := run.config["data"].get("phrases")) != stored.get("data.phrases"):
        used["data.phrases"] = phrases and cache_key(str(Path(phrases).resolve()))[:8]
        changed.append("data.phrases")
    return "-".join([split, *(f"{key.partition('.')[2]}={used[key]}" for key in changed)])
