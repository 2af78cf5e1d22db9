"""Gives each caption of a job its verdict, in the way that suits the job's size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeGuard

from phicap.checking.checker import Checker
from phicap.checking.mending import Check, mended
from phicap.checking.verdict_cache import VerdictCache, read_verdicts, write_verdicts
from phicap.chunking.language import TRANSLATE, not_english, other_language, require_english
from phicap.data.images import File, ImageSource, open_reduced
from phicap.errors import ImageError, PhicapError
from phicap.pipelines.check_inputs import Captioned, Keys
from phicap.text.checked import CheckedCaption
from phicap.utils import ranks
from phicap.utils.limits import require_caption
from phicap.utils.progress import shared_stream

Result = CheckedCaption | PhicapError
CAPTIONS_PER_BATCH = 64
CAPTIONS_PER_FILL = 1024
FEW_PHOTOS = 8  # Up to this many photos skip the cache, which a long job may be holding.
MANY_PHOTOS = 10_000  # What the encoders make of so many takes 6 GB of the cache.


@dataclass(frozen=True)
class Judging:
    """The options that decide a verdict."""

    threshold: float
    model: str | None
    mend: bool


def check_all(captions: Sequence[Captioned], overrides: Keys, judging: Judging) -> Iterator[Result]:
    """Yields each caption's result or error, in order. A job that is stopped loses little.

    The cache keeps what the encoders make of the photos, which serves any later caption too. Where
    that would fill the disk, or make the ranks wait for each other, it keeps the verdicts instead.
    """
    for _, caption in captions:
        require_caption(caption, "check")
    require_english([caption for _, caption in captions], "`check`", TRANSLATE)
    hashable = tuple((key, value and str(value)) for key, value in sorted(overrides.items()))
    job = _Job(_checker(hashable), judging)
    files = {photo for photo, _ in captions if _is_file(photo)}
    is_all_files = all(_is_file(photo) for photo, _ in captions)
    if is_all_files and (len(files) > MANY_PHOTOS or ranks.size() > 1):
        work = job.keeping_verdicts
    else:
        work = job.keeping_sights if len(files) > FEW_PHOTOS else job.keeping_nothing
    return shared_stream(work, captions, CAPTIONS_PER_BATCH, "checking", "captions")


class _Job:
    def __init__(self, checker: Checker, judging: Judging) -> None:
        self.checker = checker
        self.judging = judging
        checker.start_job()
        self._judge = None
        if judging.model:
            from phicap.inference.hub_judge import HubJudge

            self._judge = HubJudge(judging.model, checker.eyes.detector.device)
        self._sizes: Mapping[File, tuple[int, int]] = {}
        """The photos whose sights are in the cache have their sizes here."""

    def keeping_nothing(self, captions: Iterable[Captioned]) -> Iterator[Result]:
        last: object = None
        for batch in _batches(captions, CAPTIONS_PER_BATCH):
            self.checker.prepare(caption for _, caption in batch)
            for source, caption in batch:
                name = str(source) if _is_file(source) else None
                if other_language(caption):
                    refusal = not_english(caption, "`check`", TRANSLATE)
                    yield PhicapError(f"{name or 'An image'}: {refusal}")
                    continue
                try:
                    if source is not last:
                        check = self._check_of(source)
                        last = source
                except ImageError as error:
                    yield error
                    continue
                result = replace(check(caption), image=name)
                if self.judging.mend and result.flagged:
                    text = mended(caption, check, self.checker.find_claims)
                    result = replace(result, mended=text)
                yield result

    def keeping_sights(self, captions: Iterable[Captioned]) -> Iterator[Result]:
        for block in _batches(captions, CAPTIONS_PER_FILL):
            self._sizes = dict(_readable(dict.fromkeys(x for x, _ in block if _is_file(x))))
            stored: dict[Path, list[str]] = defaultdict(list)
            for photo, caption in block:
                if self._is_stored(photo):
                    stored[Path(photo)].append(caption)
            if stored:
                self._stored_sight = self.checker.fill_cache(stored)
            yield from self.keeping_nothing(block)

    def keeping_verdicts(self, captions: Iterable[Captioned]) -> Iterator[Result]:
        """Of a batch that has been checked before, only the captions that failed are tried."""
        further_judge = self._judge and self._judge.checksum
        options = self.judging.threshold, self.judging.mend, further_judge
        kept = VerdictCache(self.checker.eyes, options)
        for batch in _batches(captions, CAPTIONS_PER_BATCH):
            file = kept.file_of([(Path(str(photo)), caption) for photo, caption in batch])
            known = read_verdicts(file)
            places = [at for at in range(len(batch)) if at not in known]
            new = dict(zip(places, self.keeping_nothing(batch[at] for at in places), strict=True))
            if done := {at: x for at, x in new.items() if isinstance(x, CheckedCaption)}:
                write_verdicts(file, known | done)
            for at, (photo, _) in enumerate(batch):
                yield replace(known[at], image=str(photo)) if at in known else new[at]

    def _is_stored(self, source: ImageSource) -> TypeGuard[File]:
        return _is_file(source) and source in self._sizes

    def _check_of(self, source: ImageSource) -> Check:
        """Returns the function that checks any caption of a photo."""
        opened = cache(partial(open_reduced, source, self.checker.eyes.detector.least_side))
        if self._is_stored(source):
            sight = self._stored_sight(Path(source))
            size = self._sizes[source]
        else:
            image, size = opened()
            sight = self.checker.eyes.see(image)
        opinion = cache(partial(self._judge.opinion, opened()[0])) if self._judge else None
        threshold = self.judging.threshold
        return partial(self.checker.check, sight, size=size, threshold=threshold, opinion=opinion)


def _is_file(source: ImageSource) -> TypeGuard[File]:
    return isinstance(source, str | PathLike)


def _batches(captions: Iterable[Captioned], size: int) -> Iterator[list[Captioned]]:
    remaining = iter(captions)
    return iter(lambda: list(islice(remaining, size)), [])


def _readable(files: Iterable[File]) -> Iterator[tuple[File, tuple[int, int]]]:
    """Yields each readable file with its size. The others are reported when their turn comes."""
    for file in files:
        with suppress(ImageError):
            yield file, open_reduced(file, 1)[1]


@lru_cache(maxsize=1)
def _checker(overrides: tuple[tuple[str, Any], ...]) -> Checker:
    """Loads a checker and keeps it, so that a loop over `phicap.check` loads its encoders once."""
    return Checker.load(dict(overrides))
