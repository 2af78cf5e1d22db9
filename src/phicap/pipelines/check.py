"""Checks any system's captions against their photos, and writes what follows from that."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from phicap.checking.checker import THRESHOLD
from phicap.checking.decisions import Decision, PhotoAndCaption, read_decisions
from phicap.checking.summary import Summary
from phicap.data.rewriting.selection import Outcome
from phicap.errors import ImageError, PhicapError
from phicap.pipelines.check_inputs import CheckInputs
from phicap.pipelines.cleaning import Cleaning, outcome_of
from phicap.pipelines.verdicts import Judging, Result, check_all
from phicap.reports.check_page import write_check_page
from phicap.reports.page import require_writable
from phicap.text.checked import CheckedCaption
from phicap.utils import ranks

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
        self._cleaning = None
        if options.output or options.rejected:
            self._cleaning = Cleaning(inputs.files, inputs.root, options.output, options.rejected)
            self._cleaning.require_possible()
        self._decisions: dict[PhotoAndCaption, Decision] = {}
        if options.decisions:
            self._decisions = read_decisions(options.decisions, self._keys())
        self.summary = Summary()
        self.errors = list(inputs.errors)
        self._outcomes: list[Outcome] = []
        self._reported: list[CheckedCaption] = []

    def results(self) -> Iterator[Result]:
        """Yields each caption's result or error, and keeps of it only what `write` needs."""
        options = self.options
        threshold = THRESHOLD if options.threshold is None else options.threshold
        judging = Judging(threshold, options.model, options.mend)
        for result in check_all(self.inputs.captions, self.inputs.detector_keys, judging):
            if self._cleaning and ranks.rank() == 0:
                self._outcomes.append(outcome_of(result))
            if isinstance(result, PhicapError):
                self.errors.append(str(result))
            else:
                self.summary.add(result)
                self._reported += [result] if options.report else []
            yield result

    def run_or_raise(self) -> list[CheckedCaption]:
        """Does the whole job for a caller in Python, but raises at the first photo that fails."""
        if self.inputs.errors:
            raise ImageError(self.inputs.errors[0])
        checked = []
        for result in self.results():
            if isinstance(result, PhicapError):
                raise result
            checked.append(result)
        self.write()
        return checked

    def write(self) -> None:
        """Writes the files that the options ask for, after all of `results()`."""
        if not self.summary.captions:
            return
        if self._cleaning:
            verdicts = dict(zip(self._keys(), self._outcomes, strict=True))
            self._cleaning.write(verdicts, self._decisions, self.options.mend)
        if self.options.report:
            errors = list(dict.fromkeys(self.errors))
            write_check_page(self.options.report, self._reported, errors, self._decisions)
            log.info("Wrote %s.", self.options.report)

    def _keys(self) -> list[PhotoAndCaption]:
        return [(str(photo), caption) for photo, caption in self.inputs.captions]
