"""Saving captions in one table, which may hold earlier captions and the user's own columns."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from phicap.data.listing import MISSING
from phicap.data.names import clean_name, coco_number, match_names
from phicap.data.rewriting.selection import MODEL_LABELLED
from phicap.data.saving.base import Destination
from phicap.data.saving.journal import Journal
from phicap.data.saving.tables import SUFFIXES, Record, Table, is_metadata, read_table, write_table
from phicap.data.shards.paths import photo_exists
from phicap.errors import PhicapError
from phicap.utils.files import cache_folder, cache_key, job_lock, require_writable_folder
from phicap.utils.spreadsheets import FORMULA_STARTS

LEAST_SECONDS_BETWEEN_SAVES = 10
TIME_SHARE_OF_SAVING = 0.02
"""Each save rewrites the file, so a large file is saved less often."""


class ResultsFile(Destination):
    def __init__(self, path: Path, photos: Sequence[str], overwrite: bool) -> None:
        super().__init__(photos, overwrite)
        self.path = path
        self._unsaved: dict[str, str] = {}
        self._next_save = 0.0
        if path.suffix.lower() not in SUFFIXES or path.is_dir():
            raise PhicapError(f"--output takes a file that ends in {', '.join(SUFFIXES)}.")
        require_writable_folder(path)
        for photo in self.photos:
            if is_metadata(path) and self._name(photo).startswith("../"):
                raise PhicapError(
                    f"A {path.name} must lie in its photos' folder or above it, and {photo} is "
                    f"not below {path.parent}."
                )
            if not photo.isascii() and photo.encode(errors="ignore").decode() != photo:
                raise PhicapError(f"The name of {photo} is not text, so no table can hold it.")
        self._journal = Journal(path)

    def to_caption(self) -> list[str]:
        if left := self._journal.captions():
            by_path = {os.path.abspath(photo): photo for photo in self.photos}
            self._unsaved = {by_path[path]: left[path] for path in left if path in by_path}
            self.save()
        table = read_table(self.path)
        records = self._records_by_photo(table)
        return [photo for photo in self.photos if self._is_free(table, records[photo])]

    def add(self, photo: str, caption: str) -> None:
        self._unsaved[photo] = caption
        self._journal.add(photo, caption)
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        """Reads the file afresh, because the user or another job may have added to it."""
        if not self._unsaved:
            return
        started = time.monotonic()
        with job_lock(cache_folder("locks") / cache_key(str(self.path.resolve()))):
            table = read_table(self.path)
            records = self._records_by_photo(table)
            replaced: set[int] = set()
            for photo, caption in self._unsaved.items():
                if self._is_free(table, records[photo]):
                    first, *others = records[photo] or [table.append(self._name(photo))]
                    first |= {table.caption_column: caption, MODEL_LABELLED: True}
                    replaced.update(id(other) for other in others if _has_caption(table, other))
            table.records = [record for record in table.records if id(record) not in replaced]
            write_table(table)
        self._unsaved.clear()
        self._journal.discard()
        self._journal = Journal(self.path)
        seconds = time.monotonic() - started
        pause = max(LEAST_SECONDS_BETWEEN_SAVES, seconds / TIME_SHARE_OF_SAVING)
        self._next_save = time.monotonic() + pause

    def _is_free(self, table: Table, records: Sequence[Record]) -> bool:
        return self.overwrite or not any(_has_caption(table, record) for record in records)

    def _name(self, photo: str) -> str:
        """Returns the photo's path from the table's folder, where its readers will look."""
        name = Path(os.path.relpath(photo, self.path.parent)).as_posix()
        return f"./{name}" if name.startswith(FORMULA_STARTS) else name

    def _records_by_photo(self, table: Table) -> dict[str, list[Record]]:
        """Returns each photo's records.

        A name that leads to a file means that file. Others are matched as `train` matches them.
        """
        by_path = {os.path.abspath(photo): photo for photo in self.photos}
        records: dict[str, list[Record]] = defaultdict(list)
        loose = defaultdict(list)
        for record in table.records:
            name = str(record.get(table.image_column) or "")
            path = os.path.abspath(self.path.parent / name)
            if path in by_path:
                records[by_path[path]].append(record)
            elif name.strip() and not photo_exists(path):
                loose[clean_name(name)].append(record)
        others = [photo for photo in self.photos if photo not in records] if loose else []
        by_id = {coco_number(photo): [at] for at, photo in enumerate(others)}
        for name, places in zip(loose, match_names(list(loose), others), strict=True):
            for at in places or by_id.get(name, []):
                if len(places) > 1:
                    raise PhicapError(
                        f"{self.path}: {name} may be {others[at]} or {others[places[1]]}. "
                        "Write its folder and suffix there."
                    )
                records[others[at]] += loose[name]
        return records


def _has_caption(table: Table, record: Record) -> bool:
    text = str(record.get(table.caption_column) or "").strip()
    return bool(text) and text not in MISSING
