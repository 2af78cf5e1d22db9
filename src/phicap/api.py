"""The commands, as functions. Each imports its work only when called, so scoring needs no torch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

from phicap.chunking.chunkers.base import CHUNKERS, chunk_captions
from phicap.chunking.pair import Pair
from phicap.data.captions import SPLITS, CaptionedImage, CaptionSet
from phicap.data.content import without_markers
from phicap.data.references import NO_SPLIT, References
from phicap.data.results import Results, ResultsKeys, coco_results, read_results
from phicap.errors import PhicapError
from phicap.launch.arguments import Overrides, Swept
from phicap.launch.inherit import as_typed, with_inherited
from phicap.launch.overrides import config_with, stored_run_values
from phicap.launch.references import data_keys, named_references, take_results_keys
from phicap.metrics.extras import Extras
from phicap.metrics.plugin import PLUGIN_METRICS
from phicap.metrics.tokenizers import TOKENIZERS
from phicap.pipelines.score import score as score_results
from phicap.reports.comparison import Comparison
from phicap.text.caption import Caption
from phicap.text.checked import CheckedCaption
from phicap.utils import ranks
from phicap.utils.files import explained
from phicap.utils.limits import MAX_REPORT_PHOTOS, require_caption
from phicap.utils.registry import Registry
from phicap.utils.settings import flatten, with_values

if TYPE_CHECKING:
    from phicap.data.images import ImageSource

StrPath = str | os.PathLike[str]
ConfigKeys = Mapping[str, Any] | None
"""The command line's KEY=VALUE pairs, as in `{"model": "flat", "train.epochs": 2}`."""


class ScoreOptions(TypedDict, total=False):
    """The flags that `eval`, `score` and `compare` share."""

    meteor: bool
    spice: bool
    metrics: Sequence[str]
    instances: Iterable[StrPath] | StrPath
    synonyms: StrPath | None
    image_score: bool
    images: StrPath | None
    image_model: StrPath | None
    check: bool
    human: bool


def train(config: ConfigKeys = None) -> Path:
    """Trains a run, or resumes the one in `run_dir`, and returns its folder."""
    from phicap.launch.training import train_run

    with _job():
        overrides = _overrides(config)
        return train_run(config_with(with_inherited(overrides)), overrides).folder.path


def sweep(config: ConfigKeys, grid: Mapping[str, Iterable[Any]]) -> list[Path]:
    """Trains a run for each combination of `grid`'s values, and returns their folders.

    If a job fails, the others still run, and then the error names it.
    """
    from phicap.launch.sweep import sweep as run_sweep
    from phicap.launch.training import train_run

    swept = {}
    for key, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise PhicapError(f"Give the values of {key} as a list, not as {values!r}.")
        swept[key] = Swept(tuple(values))
    with _job(shared=False):
        typed = _overrides(config) + Overrides.of(swept)
        done = run_sweep(
            with_inherited(typed), lambda values, job: train_run(values, as_typed(job, typed))
        )
    if done.failed:
        raise PhicapError(f"These jobs of {done.folder} failed: {', '.join(done.failed)}.")
    return done.runs


def evaluate(
    run: StrPath,
    split: str = "test",
    overrides: ConfigKeys = None,
    *,
    count: int = 1,
    **scores: Unpack[ScoreOptions],
) -> dict[str, Any]:
    """Captions a split with a finished run, and returns the figures of `phicap eval --json`."""
    from phicap.pipelines.evaluate import evaluate as evaluate_run
    from phicap.runs.finding import find_model

    with _job():
        values = stored_run_values(_overrides(overrides))
        path = find_model(run if isinstance(run, str) else _path(run))
        return evaluate_run(path, _split(split), values, _extras(scores), count)[0]


def score(
    results: StrPath | Mapping[Any, str] | Sequence[Mapping[str, Any]],
    references: StrPath | Mapping[Any, Sequence[str] | str] | None = None,
    overrides: ConfigKeys = None,
    **scores: Unpack[ScoreOptions],
) -> dict[str, Any]:
    """Scores any system's captions, given by image, in COCO's results format or as a file.

    `references` are by image too, or a file, or else the data set that `overrides` names.
    """
    with _errors():
        results_keys, typed = take_results_keys(_overrides(overrides))
        known, extras = _references(references, typed), _extras(scores)
        if not (known or extras.needs_no_references):
            raise PhicapError('Give the references, or overrides such as {"data": "flickr8k"}.')
        return score_results(_results(results, results_keys), known, extras)[0]


def compare(
    systems: Iterable[StrPath] | StrPath,
    references: StrPath | Mapping[Any, Sequence[str] | str] | None = None,
    overrides: ConfigKeys = None,
    *,
    split: str | None = None,
    resamples: int = 1000,
    report: StrPath | None = None,
    curves: StrPath | None = None,
    columns: Sequence[str] = (),
    names: Sequence[str] = (),
    baseline: StrPath | None = None,
    **scores: Unpack[ScoreOptions],
) -> Comparison:
    """A table of runs, sweeps and results files, with intervals and paired tests."""
    from phicap.pipelines.compare import Layout
    from phicap.pipelines.compare import compare as compare_systems

    with _errors():
        results_keys, typed = take_results_keys(_overrides(overrides))
        known, keys = _references(references, typed), data_keys(typed)
        files = (_path(file) if file else None for file in (report, curves))
        shown = _texts(columns, "The columns"), _texts(names, "The names")
        layout = Layout(resamples, *shown, None if baseline is None else str(baseline), *files)
        named, split = list(map(str, _paths(systems))), split and _split(split)
        return compare_systems(named, known, split, _extras(scores), layout, keys, results_keys)[0]


@overload
def check(source: "ImageSource", caption: str, **options: Any) -> CheckedCaption: ...
@overload
def check(
    source: "ImageSource | Iterable[ImageSource]",
    caption: list[str] | None = None,
    **options: Any,
) -> list[CheckedCaption]: ...
def check(  # type: ignore[misc]
    source: "ImageSource | Iterable[ImageSource]",
    caption: str | list[str] | None = None,
    *,
    images: StrPath | None = None,
    run: StrPath | None = None,
    report: StrPath | None = None,
    threshold: float | None = None,
    model: str | None = None,
    mend: bool = False,
    output: StrPath | None = None,
    rejected: StrPath | None = None,
    decisions: StrPath | None = None,
    overrides: ConfigKeys = None,
) -> CheckedCaption | list[CheckedCaption]:
    """Judges each claim of a caption against its photo. Lists of both give a list.

    `source` may also be a results file, whose photos are in the folder `images`. Photos that come
    without captions have those that lie beside them, or else those that `run` writes.
    """
    from phicap.pipelines.check import CheckJob, CheckOptions
    from phicap.pipelines.check_inputs import from_python

    with _job(shared=False):
        files = (_path(file) if file else None for file in (decisions, report, output, rejected))
        options = CheckOptions(threshold, model, mend, *files)
        texts = None if caption is None else _texts(caption, "The captions")
        results_keys, typed = take_results_keys(_overrides(overrides))
        folder = _path(images) if images else None
        inputs = from_python(source, texts, folder, run, typed.values(), results_keys)
        checked = CheckJob(inputs, options).run_or_raise()
    return checked[0] if isinstance(caption, str) and len(checked) == 1 else checked


@overload
def chunk(captions: str, config: ConfigKeys = None) -> Pair: ...
@overload
def chunk(captions: list[str], config: ConfigKeys = None) -> list[Pair]: ...
def chunk(captions: str | list[str], config: ConfigKeys = None) -> Pair | list[Pair]:
    """A caption's abbreviated `sentence` and noun `phrases`, or those of each of a list."""
    with _errors():
        texts = [captions] if isinstance(captions, str) else _texts(captions, "The captions")
        pairs = chunk_captions(texts, config_with(_overrides(config)), "chunk")
    return pairs[0] if isinstance(captions, str) else pairs


def describe_data(config: ConfigKeys = None, *, quick: bool = False) -> dict[str, Any]:
    """What `phicap data --json` prints."""
    from phicap.pipelines.describe import describe

    with _errors():
        return describe(config_with(_overrides(config)), open_photos=not quick)


def extract_features(config: ConfigKeys = None) -> Path:
    """Fills the caches, so that training needs no network. Returns where the features lie."""
    from phicap.pipelines.config import Config
    from phicap.pipelines.setup import fill_cache

    with _job():
        return fill_cache(Config.parse(show_config(config)))[2]


def show_config(config: ConfigKeys = None) -> dict[str, Any]:
    """Every key that `train` would use, with its value."""
    with _errors():
        return config_with(with_inherited(_overrides(config)))


def ensemble(runs: Iterable[StrPath] | StrPath, into: StrPath) -> Path:
    """Joins runs of one model into a new run folder, which it returns."""
    from phicap.pipelines.ensemble import make_ensemble

    with _errors():
        make_ensemble(_paths(runs), _path(into))
    return _path(into)


def export(run: StrPath, into: StrPath) -> Path:
    """Writes what captioning needs of a run to a `.zip` file or a folder, which it returns."""
    from phicap.pipelines.export import export as export_run
    from phicap.runs.finding import run_path

    with _errors():
        export_run(run_path(run if isinstance(run, str) else _path(run)), _path(into))
    return _path(into)


def write_report(
    path: StrPath, images: Sequence[StrPath], captions: Sequence[Caption], model: str = "phicap"
) -> None:
    """The page of `phicap caption --report`, from what a `Captioner` gave for these files."""
    from phicap.reports.captions_page import write_captions_page
    from phicap.reports.page import require_writable

    if not len(images) == len(captions) <= MAX_REPORT_PHOTOS:
        raise PhicapError(
            f"A report takes a caption for each of up to {MAX_REPORT_PHOTOS:,} photos."
        )
    with _errors():
        require_writable(_path(path))
        entries = list(zip(map(str, _paths(images)), captions, strict=True))
        write_captions_page(_path(path), model, entries, [])


def register(name: str, part: type, config: ConfigKeys = None) -> None:
    """Makes a model or another replaceable part known in this process, under `name`.

    `config` has the defaults of its keys, beside those that its settings classes give.
    """
    registry = next(
        (x for x in _registries() if isinstance(part, type) and issubclass(part, x.base)), None
    )
    if registry is None:
        raise PhicapError(
            f"{part!r} is no subclass of CaptionModel, Encoder, Chunker, Metric, Swell or Reranker."
        )
    sections = {
        registry.kind: getattr(part, "Settings", None),
        "search": getattr(part, "Search", None),
    }
    defaults = {
        f"{section}.{key}": field.get_default(call_default_factory=True)
        for section, settings in sections.items()
        for key, field in (settings.model_fields if settings else {}).items()
        if not field.is_required()
    }
    registry.register(name, part, with_values({}, defaults | flatten(config or {})))


def _registries() -> Iterator[Registry[Any]]:
    yield from (PLUGIN_METRICS, CHUNKERS)
    from phicap.inputs.encoders.base import ENCODERS
    from phicap.models.registry import MODELS
    from phicap.rerankers.registry import RERANKERS
    from phicap.swell.registry import SWELLS

    yield from (ENCODERS, MODELS, SWELLS, RERANKERS)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError) as error:
        raise PhicapError(explained(error)) from error


@contextmanager
def _job(shared: bool = True) -> Iterator[None]:
    """Leaves the caller's random state and process group alone. Threads' jobs run one by one."""
    import torch

    from phicap.utils.random_state import own_random_state

    in_use = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    joins = shared and not (torch.distributed.is_available() and torch.distributed.is_initialized())
    with (
        _errors(),
        own_random_state(in_use),
        torch.enable_grad(),
        ranks.joined() if joins else nullcontext(),
    ):
        yield


def _overrides(config: ConfigKeys) -> Overrides:
    if not isinstance(config, Mapping | None):
        raise PhicapError(
            f'Give the config as a dict, such as {{"model": "flat"}}, not {config!r}.'
        )
    return Overrides.of(config or {})


def _path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise PhicapError(
            f"Expected the path of a file or folder, but got a {type(path).__name__}."
        )
    return Path(path).expanduser()


def _paths(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    return list(map(_path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def _extras(options: ScoreOptions) -> Extras:
    given: dict[str, Any] = dict(options)
    for name in given.keys() - ScoreOptions.__annotations__:
        raise TypeError(f"Unexpected keyword argument {name!r}.")
    given |= {name: _path(given[name]) for name in ("synonyms", "images") if given.get(name)}
    given["instances"] = _paths(given.get("instances", ()))
    return Extras(**given)


def _split(split: str) -> str:
    if split not in SPLITS:
        raise PhicapError(f"Unknown split {split!r}. Choose from: {', '.join(SPLITS)}.")
    return split


def _texts(texts: Any, what: str) -> list[str]:
    found = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    for text in found:
        if not isinstance(text, str):
            raise PhicapError(f"{what} must be text, but one is {text!r}.")
        require_caption(text, what)
    return found


def _results(
    results: StrPath | Mapping[Any, str] | Sequence[Mapping[str, Any]], keys: ResultsKeys
) -> Results:
    if isinstance(results, str | os.PathLike):
        return read_results(_path(results), keys)
    name, listed = Path("the results"), []
    if not isinstance(results, Mapping):
        return coco_results(list(results), name)
    for image, texts in results.items():  # pycocoevalcap has each caption in a list.
        listed += [{"image_id": str(image), "caption": x} for x in _texts(texts, "The results")]
    return coco_results(listed, name)


def _references(
    references: StrPath | Mapping[Any, Sequence[str] | str] | None, overrides: Overrides
) -> References | None:
    if not isinstance(references, Mapping):
        return named_references(None if references is None else _path(references), overrides)
    keys = data_keys(overrides)
    tokenizer = keys.pop("score_tokenizer", "ptb")
    if keys or "data" in overrides or tokenizer not in TOKENIZERS:
        raise PhicapError(
            "With references in a dict, the only override is data.score_tokenizer: "
            f"{', '.join(TOKENIZERS)}."
        )
    images = [
        CaptionedImage(
            str(image),
            Path(str(image)),
            tuple(map(without_markers, _texts(texts, "The references"))),
        )
        for image, texts in references.items()
    ]
    captions = CaptionSet.checked(Path("the references"), {NO_SPLIT: images})
    return References(replace(captions, files=("the references",)), tokenizer)
