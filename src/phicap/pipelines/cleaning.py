"""From the verdicts on a data set's captions to a clean data set, and a list of what it lacks."""

import csv
import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from phicap.checking.decisions import Decision, PhotoAndCaption
from phicap.data.caption_files import CaptionFile, Entry
from phicap.data.rewriting.selection import NO_CAPTION, REASON, Outcome, Selection
from phicap.data.rewriting.writing import has_columns, is_one_file, paths_of, write_selected
from phicap.errors import PhicapError
from phicap.text.checked import CheckedCaption, CheckedClaim
from phicap.utils.files import replacing
from phicap.utils.new_folder import require_folder_name, users_entries
from phicap.utils.own_files import remember_as_own, require_replaceable
from phicap.utils.sharing import without_folders
from phicap.utils.spreadsheets import as_data

LIST_SUFFIXES = (".csv", ".tsv", ".jsonl")
MODEL_LABELLED_SUFFIX = ".model-labelled.csv"
NEEDS_A_DATA_SET = "--output and --rejected need one caption file, or one folder with captions."
Verdicts = Mapping[PhotoAndCaption, Outcome]
Decisions = Mapping[PhotoAndCaption, Decision]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cleaning:
    """A data set's caption files, and where their passing and rejected captions go."""

    files: Sequence[CaptionFile]
    root: Path
    """The folder below which the files lie."""
    output: Path | None
    rejected: Path | None

    def require_possible(self) -> None:
        """Refuses what could not be written, before any photo is checked."""
        if not self.files:
            raise PhicapError(NEEDS_A_DATA_SET)
        targets = [path.resolve() for path in (self.output, self.rejected) if path]
        if len(set(targets)) < len(targets):
            raise PhicapError("--output and --rejected need different names.")
        for source in paths_of(self.files):
            if source.resolve() in targets:
                raise PhicapError(f"phicap never changes its input, {source}. Choose another name.")
        if self.output:
            self._require_output(self.output)
        if self.rejected:
            require_replaceable(self.rejected, "--rejected")
            if not (self._rejects_rows or self.rejected.suffix.lower() in LIST_SUFFIXES):
                raise PhicapError(f"--rejected takes FILE.csv or FILE.jsonl, not {self.rejected}.")

    def _require_output(self, output: Path) -> None:
        source = self.files[0].path
        if is_one_file(self.files):
            if output.suffix.lower() != source.suffix.lower():
                raise PhicapError(
                    f"--output gets the layout of {source}, so name it FILE{source.suffix}."
                )
            require_replaceable(output, "--output")
        else:
            require_folder_name(
                output, f"a folder, as the captions of {self.root} are in many files"
            )
            if output.is_file() or users_entries(output):
                raise PhicapError(f"{output} is there already. Give --output a new folder.")
            if source.is_dir() and output.resolve().is_relative_to(source.resolve()):
                raise PhicapError(f"{output} would become part of {source}. Put it elsewhere.")
        if not self._has_columns:
            require_replaceable(self._model_labelled_list(output), "--output")

    @property
    def _has_columns(self) -> bool:
        return all(map(has_columns, self.files))

    @property
    def _rejects_rows(self) -> bool:
        """Whether the rejected captions keep their layout. If not, they are written as a list."""
        suffix = self.files[0].path.suffix.lower()
        is_alike = self.rejected is not None and self.rejected.suffix.lower() == suffix
        return is_alike and is_one_file(self.files) and self._has_columns

    def _model_labelled_list(self, output: Path) -> Path:
        return output.resolve().with_name(output.resolve().name + MODEL_LABELLED_SUFFIX)

    def write(self, verdicts: Verdicts, decisions: Decisions, mends: bool) -> None:
        self.require_possible()  # A long check gives files time to appear.
        outcomes = [
            {(entry.key, entry.caption): _outcome(entry, verdicts, decisions) for entry in entries}
            for entries in (file.entries for file in self.files)
        ]
        judged = [
            (entry, own[entry.key, entry.caption])
            for file, own in zip(self.files, outcomes, strict=True)
            for entry in file.entries
        ]
        by_model = [(entry, outcome) for entry, outcome in judged if outcome.model_labelled]
        if self.output:
            marks = (mends or bool(by_model)) and self._has_columns
            selections = [Selection(own, marks_models=marks) for own in outcomes]
            write_selected(self.files, selections, self.root, self.output)
            if is_one_file(self.files):
                remember_as_own(self.output)
            if not self._has_columns:
                self._list_model_labelled(self._model_labelled_list(self.output), by_model)
        if self.rejected and self._rejects_rows:
            rejected = Selection(outcomes[0], rejected=True)
            write_selected(self.files, [rejected], self.root, self.rejected)
            remember_as_own(self.rejected)
        elif self.rejected:
            rows = [(x.name, x.caption, why) for x, (text, why, _) in judged if text is None]
            _write_list(self.rejected, ("image", "caption", REASON), rows)
        for line in self._report(judged):
            log.info("%s", line)

    def _list_model_labelled(self, path: Path, by_model: list[tuple[Entry, Outcome]]) -> None:
        """Lists the mended captions beside an output that has no column to mark them in."""
        if not by_model:
            path.unlink(missing_ok=True)  # It would be that of an earlier output.
            return
        rows = [(entry.name, outcome.text or "", entry.caption) for entry, outcome in by_model]
        _write_list(path, ("image", "caption", "before"), rows)
        log.info("%s lists the captions that are model-labelled.", path.name)

    def _report(self, judged: list[tuple[Entry, Outcome]]) -> Iterator[str]:
        fates = Counter(_fate(entry, outcome) for entry, outcome in judged)
        if self.output:
            changed = [f"{fates[fate]:,} {fate}" for fate in ("mended", "edited") if fates[fate]]
            detail = f" ({' and '.join(changed)})" if changed else ""
            kept = len(judged) - fates["rejected"]
            yield f"Wrote {self.output}, with {kept:,} of the {len(judged):,} captions{detail}."
        if self.rejected:
            yield f"Wrote {self.rejected}, with the {fates['rejected']:,} that were rejected."
        elif fates["rejected"]:
            yield "--rejected FILE would get the others, with their reasons."


def _outcome(entry: Entry, verdicts: Verdicts, decisions: Decisions) -> Outcome:
    """Returns what becomes of a caption. A reviewer's decision goes before the verdict."""
    if not entry.caption:
        return NO_CAPTION
    if entry.photo is None:
        return Outcome(None, "not checked: the photo is missing")
    key = (str(entry.photo), entry.caption)
    return _decided(decisions[key]) if key in decisions else verdicts[key]


def outcome_of(verdict: CheckedCaption | PhicapError) -> Outcome:
    """Returns what the check alone makes of a caption. It is far smaller than the verdict."""
    if isinstance(verdict, PhicapError):
        return Outcome(None, f"not checked: {without_folders(str(verdict))}")
    if verdict.supported:
        return Outcome(verdict.caption)
    if verdict.mended:
        return Outcome(verdict.mended, model_labelled=True)
    if not verdict.claims:
        return Outcome(None, "not checked: nothing to look for")
    return Outcome(None, "; ".join(map(_reason, verdict.faults)))


def _reason(claim: CheckedClaim) -> str:
    verdict = "doubtful as a whole, most of all" if claim.supported else claim.verdict
    rival = f", instead: {claim.instead}" if claim.instead else ""
    return f"{verdict}: {claim.text} ({claim.support:.2f}{rival})"


def _decided(decision: Decision) -> Outcome:
    if decision.decision == "reject":
        return Outcome(None, "rejected by the reviewer")
    if decision.decision == "accept":
        return Outcome(decision.caption)
    # In many layouts, a new line break would start another caption.
    has_lines = "\n" in decision.caption
    text = decision.text.strip() if has_lines else " ".join(decision.text.split())
    return Outcome(text, model_labelled=decision.model_labelled)


def _fate(entry: Entry, outcome: Outcome) -> str:
    if outcome.text is None:
        return "rejected"
    if outcome.model_labelled:
        return "mended"
    return "passed" if outcome.text == entry.caption else "edited"


def _write_list(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Writes a table of our own, in the format that the file's name says."""
    suffix = path.suffix.lower()
    with (
        replacing(path.resolve()) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        if suffix == ".jsonl":
            records = (dict(zip(header, row, strict=True)) for row in rows)
            file.writelines(json.dumps(record) + "\n" for record in records)
        else:
            table = csv.writer(file, "excel-tab" if suffix == ".tsv" else "excel")
            table.writerows([header, *(map(as_data, row) for row in rows)])
    remember_as_own(path)
