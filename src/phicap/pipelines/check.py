"""Checks any system's captions against their photos, and writes what follows from that."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from phicap.checking.checker import THRESHOLD, Checker
from phicap.checking.decisions import Decision, PhotoAndCaption, read_decisions
from phicap.checking.mending import Check, mended
from phicap.chunking.language import TRANSLATE, not_english, other_language, require_english
from phicap.data.images import File, ImageSource, open_reduced
from phicap.errors import ImageError, PhicapError
from phicap.pipelines.check_inputs import Captioned, CheckInputs, Keys
from phicap.pipelines.cleaning import Cleaning
from phicap.reports.check_page import write_check_page
from phicap.reports.page import require_writable
from phicap.text.checked import CheckedCaption
from phicap.utils.limits import require_caption
from phicap.utils.progress import in_batches

Result = CheckedCaption | PhicapError
CAPTIONS_PER_BATCH = 64
FEW_PHOTOS = 8  # Up to this many photos skip the cache, which a long job may be holding.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckOptions:
    """The options of `phicap check` that do not say what to check."""

    threshold: float | None = None
    model: str | None = None
    mend: bool = False
    decisions: Path | None = None
    report: Path | None = None
    output: Path | None = None
    rejected: Path | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise PhicapError(f"--threshold takes a number from 0 to 1, not {self.threshold}.")
        if self.decisions and not (self.output or self.rejected or self.report):
            raise PhicapError("--decisions needs --output FILE, which gets the clean data set.")
        if self.report:
            require_writable(self.report)


class CheckJob:
    """One call of `check`. All that can be refused is refused as it is made."""

    def __init__(self, inputs: CheckInputs, options: CheckOptions) -> None:
        self.inputs = inputs
        self.options = options
        self._keys = [(str(photo), caption) for photo, caption in inputs.captions]
        self._cleaning = None
        if options.output or options.rejected:
            self._cleaning = Cleaning(inputs.files, inputs.root, options.output, options.rejected)
            self._cleaning.require_possible()
        self._decisions: dict[PhotoAndCaption, Decision] = {}
        if options.decisions:
            self._decisions = read_decisions(options.decisions, self._keys)

    def results(self) -> Iterator[Result]:
        return _check_all(self.inputs.captions, self.inputs.detector_keys, self.options)

    def run_or_raise(self) -> list[CheckedCaption]:
        """Does the whole job for a caller in Python, but raises at the first photo that fails."""
        if self.inputs.errors:
            raise ImageError(self.inputs.errors[0])
        checked = []
        for result in self.results():
            if isinstance(result, PhicapError):
                raise result
            checked.append(result)
        self.write(checked)
        return checked

    def write(self, results: Sequence[Result]) -> None:
        """Writes the files that the options ask for, given all of `results()`."""
        checked = [result for result in results if isinstance(result, CheckedCaption)]
        if not checked:
            return
        if self._cleaning:
            verdicts = dict(zip(self._keys, results, strict=True))
            self._cleaning.write(verdicts, self._decisions, self.options.mend)
        if self.options.report:
            failures = (str(result) for result in results if isinstance(result, PhicapError))
            errors = [*self.inputs.errors, *dict.fromkeys(failures)]
            write_check_page(self.options.report, checked, errors, self._decisions)
            log.info("Wrote %s.", self.options.report)


def _check_all(
    captions: Sequence[Captioned], overrides: Keys, options: CheckOptions
) -> Iterator[Result]:
    """Yields each caption's result or error, in order.

    More than a few files go through the cache, so a job that is stopped loses little.
    """
    for _, caption in captions:
        require_caption(caption, "check")
    require_english([caption for _, caption in captions], "`check`", TRANSLATE)
    hashable = tuple((key, value and str(value)) for key, value in sorted(overrides.items()))
    checker = _checker(hashable)
    check_of = _PhotoChecks(checker, captions, options)
    last: object = None
    for batch in in_batches(captions, CAPTIONS_PER_BATCH, "checking", "captions"):
        checker.prepare(caption for _, caption in batch)
        for source, caption in batch:
            name = str(source) if isinstance(source, str | PathLike) else None
            if other_language(caption):
                yield PhicapError(
                    f"{name or 'An image'}: {not_english(caption, '`check`', TRANSLATE)}"
                )
                continue
            try:
                if source is not last:
                    check = check_of(source)
                    last = source
            except ImageError as error:
                yield error
                continue
            result = replace(check(caption), image=name)
            if options.mend and result.flagged:
                result = replace(result, mended=mended(caption, check, checker.find_claims))
            yield result


class _PhotoChecks:
    """Called with one of a job's photos, returns the function that checks any caption of it."""

    def __init__(
        self, checker: Checker, captions: Sequence[Captioned], options: CheckOptions
    ) -> None:
        self.checker = checker
        checker.start_job()
        self.threshold = THRESHOLD if options.threshold is None else options.threshold
        self._judge = None
        if options.model:
            from phicap.inference.hub_judge import HubJudge

            self._judge = HubJudge(options.model, checker.eyes.detector.device)
        files = dict.fromkeys(photo for photo, _ in captions if isinstance(photo, str | PathLike))
        self._sizes = dict(_readable(files if len(files) > FEW_PHOTOS else ()))
        stored: dict[Path, list[str]] = defaultdict(list)
        for photo, caption in captions:
            if self._is_stored(photo):
                stored[Path(photo)].append(caption)
        if stored:
            self._stored_sight = checker.fill_cache(stored)

    def _is_stored(self, source: ImageSource) -> TypeGuard[File]:
        return isinstance(source, str | PathLike) and source in self._sizes

    def __call__(self, source: ImageSource) -> Check:
        opened = cache(partial(open_reduced, source, self.checker.eyes.detector.least_side))
        if self._is_stored(source):
            sight = self._stored_sight(Path(source))
            size = self._sizes[source]
        else:
            image, size = opened()
            sight = self.checker.eyes.see(image)
        opinion = cache(partial(self._judge.opinion, opened()[0])) if self._judge else None
        check = self.checker.check
        return partial(check, sight, size=size, threshold=self.threshold, opinion=opinion)


def _readable(files: Iterable[File]) -> Iterator[tuple[File, tuple[int, int]]]:
    """Yields each readable file with its size. The others are reported when their turn comes."""
    for file in files:
        with suppress(ImageError):
            yield file, open_reduced(file, 1)[1]


@lru_cache(maxsize=1)
def _checker(overrides: tuple[tuple[str, Any], ...]) -> Checker:
    """Loads a checker and keeps it, so that a loop over `phicap.check` loads its encoders once."""
    return Checker.load(dict(overrides))
