"""Captioning a split and scoring it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from phicap.data.captions import NOT_STANDARD, CaptionedImage, CaptionSet
from phicap.data.digests import photo_keys
from phicap.data.sources import load_captions
from phicap.data.text_only import read_text_only
from phicap.errors import PhicapError, some
from phicap.inference.hub import LoadedHub, default_config
from phicap.inference.options import require_count, with_alternatives
from phicap.inference.trained import TrainedRun, overridden_config, stored_config
from phicap.inputs.batch import ImageTable
from phicap.inputs.hub_files import HubModel
from phicap.inputs.source import InputSource
from phicap.metrics import METRICS, OVERLAP, SPICE_SCORES, few_images
from phicap.metrics.extras import USUAL, Extras
from phicap.metrics.faults import faults
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.models.base import CaptionGenerator
from phicap.models.registry import parse_model
from phicap.models.settings import CaptionOptions, SearchSettings
from phicap.pipelines.fingerprints import Fingerprints, telling
from phicap.pipelines.overlap import Written, with_overlap
from phicap.pipelines.saved_results import plain_records, results_records, save_results
from phicap.pipelines.text_only import keep_consensus
from phicap.pipelines.training_photos import training_photos
from phicap.rerankers.consensus import consensus_file
from phicap.runs.finding import Found
from phicap.runs.folder import PLACE_KEYS, RunFolder
from phicap.runs.shipped import SHIPPED
from phicap.runs.trained_on import TrainedOn
from phicap.runs.upgrade import GivenInputs, changed_without_digests
from phicap.text.tokens import tokenize
from phicap.utils import ranks
from phicap.utils.files import cache_key, read_json, write_json
from phicap.utils.progress import shared_batches
from phicap.utils.settings import flatten
from phicap.utils.views import Mapped

DATA_KEYS = (
    *("root", "captions", "images", "features", "shuffle_features", "skip_missing", "also", "text"),
    *("limit", "parts"),
    *("image_column", "caption_column", "split_column", "table", "encoding", "score_tokenizer"),
)
OVERRIDABLE = tuple(f"data.{key}" for key in DATA_KEYS)
NAME_THE_DATA = "Name the data set to score it on, as in data=custom data.root=FOLDER."

log = logging.getLogger(__name__)


def evaluate(
    path: Found, split: str, overrides: Mapping[str, Any], extras: Extras = USUAL, count: int = 1
) -> tuple[dict[str, Any], int]:
    """Returns the scores, and how many photos were left out as unreadable."""
    if isinstance(path, HubModel):
        return _evaluate_hub(LoadedHub.load(path, overrides, OVERRIDABLE), split, extras, count)
    run = TrainedRun.load(path, overrides, OVERRIDABLE)
    data = run.data
    extras = replace(extras, device=str(run.model.device))
    is_foreign = run.folder.exported or path in SHIPPED.values()
    if is_foreign and not (data.root or data.captions or data.scenes):
        raise PhicapError(NAME_THE_DATA)
    listed = load_captions(data)
    extras.require_usable(listed.require(split))  # So that a bad file shows before the captioning.
    _describe_split(run, listed, split)
    fingerprints = Fingerprints(listed, data, run.model.settings)
    captions, written = caption_split(run, fingerprints, split, count)

    def finish() -> dict[str, Any]:
        name = _results_name(run.folder, run.config, split)
        if other := _other_inputs(run, fingerprints, split, written):
            if "data.name" not in overrides and not is_foreign:
                log.warning("These are not the %s that the run's %s split had.", other, split)
            digest = cache_key(listed.fingerprint(split), fingerprints.of_split(split))
            name += f"-data={digest[:8]}"
        has_scores = written.images[0].captions or extras.needs_no_references or count > 1
        scorer = extras.scorer(written.images, data.score_tokenizer) if has_scores else None
        figures = measured(scorer, captions, split, written, extras)
        figures = with_overlap(figures, written, split, data.score_tokenizer, extras)
        if is_foreign and _other_inputs(run, fingerprints, "train"):
            figures["seen"] = None  # Its own training captions are not here.
        if not scorer:
            _save_unscored(run.folder, name, split, written, figures)
        elif path not in SHIPPED.values():  # The package is no place for results.
            _save_if_possible(run.folder, name, written, figures)
        return figures

    return ranks.on_first(finish), len(listed.splits[split]) - len(captions.splits[split])


def _evaluate_hub(
    hub: LoadedHub, split: str, extras: Extras, count: int
) -> tuple[dict[str, Any], int]:
    """Scores a captioner from the hub, which has no data, training photos or folder of its own."""
    data = hub.data
    extras = replace(extras, device=str(hub.model.device))
    if not (data.root or data.captions or data.scenes):
        raise PhicapError(NAME_THE_DATA)
    listed = load_captions(data)
    extras.require_usable(listed.require(split))  # So that a bad file shows before the captioning.
    _describe_split(hub, listed, split)
    require_count(count)
    log.info("Its training images are not known, so nothing checks that these are new to it.")
    captions, table = _split_images(hub.source(), listed, split)
    found = _several_each(hub.generator(), hub.search, table, count, by_phrases=False)
    images = captions.require(split)
    firsts = [texts[0] for texts in found]
    alternatives = [texts[1:] for texts in found]
    written = Written(images, firsts, alternatives, is_trained_on=None)
    photos = [key.hex() for key in photo_keys(images.paths).tolist()]

    def finish() -> dict[str, Any]:
        name = _name_with_changes(split, flatten(default_config()), hub.config, hub.search)
        name += f"-data={cache_key(listed.fingerprint(split), photos)[:8]}"
        has_scores = images[0].captions or extras.needs_no_references or count > 1
        scorer = extras.scorer(images, data.score_tokenizer) if has_scores else None
        figures = measured(scorer, captions, split, written, extras)
        figures |= {"seen": None, OVERLAP: None}
        folder = RunFolder(hub.results_folder())
        if scorer:
            _save_if_possible(folder, name, written, figures)
        else:
            _save_unscored(folder, name, split, written, figures)
        return figures

    return ranks.on_first(finish), len(listed.splits[split]) - len(images)


def _save_unscored(
    folder: RunFolder, name: str, split: str, written: Written, figures: dict[str, Any]
) -> None:
    save_results(folder, name, written, figures)
    file = folder.captions(name)
    log.info("The %s split has no references to score by. Its results file is %s.", split, file)


def _describe_split(run: TrainedRun | LoadedHub, listed: CaptionSet, split: str) -> None:
    """Tells the user what was read, and what limits the meaning of its scores."""
    if run.search.consensus and split == "train":
        log.warning("With search.consensus, each training image is ranked by its own references.")
    if not listed.comparable:
        log.warning("%s. The splits are by %s.", NOT_STANDARD, listed.split_by)
    log.info("Read %s.", some(list(listed.files)))
    images = listed.splits[split]
    if images[0].captions and (warning := few_images(len(images))):
        log.warning("%s", warning)


def _save_if_possible(
    folder: RunFolder, name: str, written: Written, figures: dict[str, Any]
) -> None:
    """A run that cannot be written to is still scored, since the scores are printed too."""
    try:
        save_results(folder, name, written, figures)
    except OSError as error:
        log.warning("The results were not saved in %s: %s.", folder.path, error.strerror)


def results_file(path: Path, split: str, overrides: Mapping[str, Any]) -> Path:
    """Returns the file of a run's captions of a split. They are made if the run lacks them."""
    folder = RunFolder(path)
    file = folder.captions(_results_name(folder, overridden_config(folder, overrides), split))
    if not file.exists():
        run = TrainedRun.load(path, overrides)
        fingerprints = Fingerprints(load_captions(run.data), run.data, run.model.settings)
        _, written = caption_split(run, fingerprints, split)
        if other := _other_inputs(run, fingerprints, split, written):
            raise PhicapError(f"The {other} of the {split} split have changed since {path} began.")
        write_json(file, results_records(written))
    return file


def _split_images(
    source: InputSource[Any], listed: CaptionSet, split: str
) -> tuple[CaptionSet, ImageTable]:
    """Returns the captions without the unreadable photos, and the split's inputs."""
    captions = source.extract(listed, [split])
    return captions, source.table(captions.require(split))


def caption_split(
    run: TrainedRun, given: Fingerprints, split: str, count: int = 1
) -> tuple[CaptionSet, Written]:
    """Writes up to `count` captions for each image. The set is without the unreadable photos."""
    require_count(count)
    path = consensus_file(run.rerankers, run.search)
    if run.search.needs_consensus and not path.exists():
        if not given.captions.captions("train") or _other_inputs(run, given, "train"):
            raise PhicapError("search.consensus needs the training split that the run had.")
        shuffled = run.folder.config()["data"]["shuffle_features"]
        as_trained = run.data.model_copy(update={"shuffle_features": shuffled})
        text = as_trained.text
        groups = read_text_only(text, as_trained, given.captions) if text else []
        source = run.models_source(given.file, as_trained)
        keep_consensus(path, *_split_images(source, given.captions, "train"), groups)
    known = ranks.on_first(lambda: training_photos(run.folder, run.data))
    if known is None:
        log.info("Its training images are not known, so nothing checks that these are new to it.")
    generator = run.generator()
    captions, images = _split_images(run.source(given.file), given.captions, split)
    found = _several_each(generator, run.search, images, count, run.model.writes_phrases)
    kept = captions.require(split)
    is_trained_on = _trained_on(run, given, kept, known) if known else None
    firsts, others = [texts[0] for texts in found], [texts[1:] for texts in found]
    return captions, Written(kept, firsts, others, is_trained_on)


def _trained_on(
    run: TrainedRun, given: Fingerprints, images: Sequence[CaptionedImage], known: TrainedOn
) -> list[bool] | None:
    """Says of each image whether the run learned from it, or returns None if that is not known."""
    found = given.trained_on(images, known)
    read_photos = "photos" in run.folder.record().get("inputs", {}).get("train", {})
    if read_photos and not len(known.photos):
        log.warning(
            "Its training photos are not where they were, so only their very files are recognised "
            "here, and no resized copy."
        )
        return found if any(found) else None
    return found


def _other_inputs(
    run: TrainedRun, given: Fingerprints, split: str, written: Written | None = None
) -> str | None:
    """Returns what differs between this split and the run's own, if anything does."""
    record = run.folder.record()
    listed = given.captions
    known = record.get("data", {}).get(split)
    if known != listed.fingerprint(split) and (known is not None or run.folder.exported):
        return "images and captions"
    if (had := record.get("inputs", {}).get(split)) is not None:
        had, now = (telling(x, bool(run.data.scenes)) for x in (had, given.of_split(split)))
        return " and ".join(x for x in {**now, **had} if had.get(x) != now.get(x)) or None
    has_same_captions = _has_same_captions(run, split, written) if written else None
    inputs = GivenInputs(run.config["data"], listed.splits["train"], given.file, has_same_captions)
    return changed_without_digests(run.folder.path, run.folder.config()["data"], inputs)


def _has_same_captions(run: TrainedRun, split: str, written: Written) -> bool | None:
    """Says whether the run has stored these very captions, or returns None if it has none."""
    stored = run.folder.captions(_results_name(run.folder, run.config, split))
    if not stored.exists():
        return None
    return plain_records(read_json(stored)) == plain_records(results_records(written))


def measured(
    scorer: Scorer | None,
    captions: CaptionSet,
    split: str,
    written: Written,
    extras: Extras = USUAL,
) -> dict[str, Any]:
    """Returns all figures of a split's captions. Without references, there is no `scorer`."""
    texts, alternatives = list(written.texts), written.alternatives
    scores = dict.fromkeys([*METRICS, *(SPICE_SCORES if extras.spice else ())])
    signature = f"split:{split}|images:{len(texts)}|references:0"
    if scorer:
        log.info("Scoring %d captions of the %s split.", len(texts), split)
        scores |= extras.scores(scorer, texts, alternatives)
        signature = scorer.signature(split, captions.comparable)
    training = Mapped(tokenize, captions.captions("train"))
    return {
        **scores,
        **novelty(texts, training),
        **faults(texts),
        **word_use(texts, training),
        **({} if training else {"seen": None}),
        "images": len(texts),
        "signature": signature,
    }


def caption_all(
    generator: CaptionGenerator, search: SearchSettings, images: ImageTable
) -> list[str]:
    return [first for (first,) in _several_each(generator, search, images, 1, False)]


def _several_each(
    generator: CaptionGenerator,
    search: SearchSettings,
    images: ImageTable,
    count: int,
    by_phrases: bool,
) -> list[list[str]]:
    def texts(rows: Sequence[int]) -> list[list[str]]:
        found = with_alternatives(
            generator, images[rows], CaptionOptions(search), count, by_phrases
        )
        return [[x.text for x in (first, *first.alternatives)] for first in found]

    return shared_batches(
        texts, range(len(images)), search.images_per_batch, "captioning", "images"
    )


def _results_name(folder: RunFolder, config: Mapping[str, Any], split: str) -> str:
    """Returns a name with the overrides that change the captions, so no file is overwritten."""
    stored = flatten(stored_config(folder))
    return _name_with_changes(split, stored, config, parse_model(config)[1])


def _name_with_changes(
    split: str, stored: Mapping[str, Any], config: Mapping[str, Any], search: SearchSettings
) -> str:
    """Adds to the split's name each key in which `config` differs from the flattened `stored`."""
    used = flatten({"search": search.model_dump()})
    used |= {f"data.{x}": config["data"][x] for x in ("shuffle_features", "score_tokenizer")}
    used |= {f"encoder.{x}": config["encoder"][x] for x in ("reduce_jpegs", "precision")}
    changed = sorted(x for x, y in used.items() if y != stored.get(x, y) and x not in PLACE_KEYS)
    if (phrases := config["data"]["phrases"]) != stored["data.phrases"]:
        used["data.phrases"] = phrases and cache_key(str(Path(phrases).resolve()))[:8]
        changed.append("data.phrases")
    used["search.rerankers"] = "+".join(used["search.rerankers"]) or "none"
    if used.get("search.prompt"):
        used["search.prompt"] = cache_key(used["search.prompt"])[:8]
    return "-".join([split, *(f"{key.partition('.')[2]}={used[key]}" for key in changed)])
