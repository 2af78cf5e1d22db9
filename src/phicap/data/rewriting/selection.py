"""Which captions a rewritten file gets, and how they go back into the cells that held them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from phicap.data.content import parts_of, without_markers
from phicap.data.listing import MISSING
from phicap.data.readers.cells import answer_in, are_single_words, caption_key, has_flag, unprinted
from phicap.data.readers.columns import Columns
from phicap.data.readers.table import image_keys

REASON = "check_reason"
MODEL_LABELLED = "model_labelled"


class Outcome(NamedTuple):
    """What becomes of one caption."""

    text: str | None
    """The text that the clean data set gets, or None if the caption is rejected."""
    reason: str = ""
    model_labelled: bool = False


NO_CAPTION = Outcome(None, "there is no caption")
NOT_READ = Outcome(None, "not checked: the file marks it as rejected, canned or of another tag")


@dataclass(frozen=True)
class Selection:
    """Either the captions that are kept, or all the others."""

    outcomes: Mapping[tuple[str, str], Outcome]
    """Each caption's outcome, by its image's key and its text as it was read."""
    rejected: bool = False
    marks_models: bool = False
    """Whether kept rows get a column that says if a model wrote them."""

    @property
    def added_columns(self) -> list[str]:
        if self.rejected:
            return [REASON]
        return [MODEL_LABELLED] if self.marks_models else []


class Row:
    """Rewrites the captions of one row, and tells afterwards whether the row is to be written."""

    def __init__(self, selection: Selection, images: Sequence[str], is_read: bool = True) -> None:
        self._selection = selection
        self._images = images
        self._is_read = is_read
        self.captions_seen = 0
        self._taken: list[Outcome] = []

    @property
    def is_written(self) -> bool:
        """Every row is written by the kept selection, by the rejected one, or by both."""
        return bool(self._taken) if self.captions_seen else self._selection.rejected

    @property
    def notes(self) -> dict[str, object]:
        """Returns the row's values in the selection's added columns."""
        outcomes = self._taken or [NO_CAPTION]
        values = {
            REASON: " | ".join(outcome.reason for outcome in outcomes),
            MODEL_LABELLED: any(outcome.model_labelled for outcome in outcomes),
        }
        return {name: values[name] for name in self._selection.added_columns}

    def noted(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the record with the notes. A mark from an earlier cleaning stays."""
        notes = {name: note or record.get(name, note) for name, note in self.notes.items()}
        return {**record, **notes}

    def noted_cells(self, cells: Sequence[Any], titles: Sequence[str]) -> list[Any]:
        """Returns a table's row with those notes that have a column among `titles`."""
        noted = list(cells)
        for name, note in self.notes.items():
            if name in titles:
                at = titles.index(name)
                noted[at] = note or noted[at] or note
        return noted

    def cell(self, value: object) -> Any:
        """Returns a cell's value with only the selected captions, or None if it has none of them.

        This undoes `captions_in`, so that the value keeps the form that it had.
        """
        if isinstance(value, dict):
            return self._record(value)
        if isinstance(value, list):
            return self._list(value)
        listed = unprinted(value, "")
        if isinstance(value, str) and not isinstance(listed, str):
            return self._printed_list(value, listed)
        text = "" if value is None else str(value)
        rewritten = self.text(text)
        return value if rewritten == text else rewritten

    def text(self, written: str) -> str | None:
        """Rewrites a text that is one caption, or several on its lines or between `|`."""
        caption = without_markers(written.strip())
        if not caption or caption in MISSING:
            return None
        as_one_line = " ".join(filter(None, map(str.strip, caption.split("\n"))))
        for reading in (caption, as_one_line):
            if self._outcome(reading):
                return self._selected(written, reading)
        parts = parts_of(written)
        if len(parts) == 1 or not self._is_read:
            return self._selected(written, caption)
        rewritten = list(map(self.text, parts))
        if rewritten == parts:
            return written
        separator = "\n" if "\n" in written else " | "
        return separator.join(filter(None, rewritten)) or None

    def _outcome(self, caption: str) -> Outcome | None:
        """Returns a caption's outcome. Of a row with several photos, one that shows it counts."""
        keys = [(image, caption) for image in self._images if self._is_read]
        found = [self._selection.outcomes[key] for key in keys if key in self._selection.outcomes]
        return min(found, key=lambda it: (it.text != caption, it.text is None), default=None)

    def _selected(self, written: str, caption: str) -> str | None:
        outcome = self._outcome(caption) or NOT_READ
        self.captions_seen += 1
        if (outcome.text is None) != self._selection.rejected:
            return None
        self._taken.append(outcome)
        if outcome.text is None or outcome.text == caption:
            return written
        # Markers such as <start> stay around the new text.
        return written.replace(caption, outcome.text) if caption in written else outcome.text

    def _record(self, record: dict[str, Any]) -> dict[str, Any] | None:
        if has_flag(record):
            self.captions_seen += 1
            self._taken += [NOT_READ] if self._selection.rejected else []
            return record if self._selection.rejected else None
        key = caption_key(record, "")
        value = self.cell(record[key])
        return None if value is None else record | {key: value}

    def _list(self, items: list[Any]) -> list[Any] | None:
        if are_single_words(items) and self._outcome(without_markers(" ".join(items).strip())):
            written = " ".join(items)
            text = self.text(written)
            if text is None:
                return None
            return items if text == written else text.split()
        if answer := answer_in(items, ""):
            value = self.cell(items[answer.turn].get(answer.key))
            turns = list(items)
            turns[answer.turn] = items[answer.turn] | {answer.key: value}
            return None if value is None else turns
        return [item for item in map(self.cell, items) if item is not None] or None

    def _printed_list(self, printed: str, items: object) -> str | None:
        rewritten = self.cell(items)
        if rewritten is None:
            return None
        if rewritten == items:
            return printed
        with suppress(ValueError):
            json.loads(printed)
            return json.dumps(rewritten, ensure_ascii=False)
        return repr(rewritten)


def rewritten_cells(
    cells: Sequence[Any], columns: Columns, selection: Selection, is_read: bool = True
) -> tuple[list[Any], Row]:
    """Returns a table's row with only the selected captions. The others' cells become None."""
    row = Row(selection, image_keys(cells, columns), is_read)
    rewritten = list(cells)
    for at in columns.captions:
        seen_before = row.captions_seen
        value = row.cell(cells[at])
        if row.captions_seen > seen_before:  # A cell that holds no caption stays as it is.
            rewritten[at] = value
    return rewritten, row


def rewritten_record(
    record: Mapping[str, Any], columns: Columns, selection: Selection
) -> dict[str, Any] | None:
    """Returns a record with the selected captions and its notes, or None if it is left out."""
    cells, row = rewritten_cells(list(record.values()), columns, selection, not has_flag(record))
    return row.noted(dict(zip(record, cells, strict=True))) if row.is_written else None
