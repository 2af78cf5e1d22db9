"""The captions that a table does not hold yet, kept line by line so that a kill loses none."""

import json
import os
from pathlib import Path

from phicap.utils.files import cache_folder, cache_key, file_status


class Journal:
    """It belongs to the table as that is now, so editing or deleting the table ends it."""

    def __init__(self, table: Path) -> None:
        table = table.resolve()
        state = file_status(table).hex() if table.exists() else None
        self._file = state and cache_folder("unsaved") / f"{cache_key(state)}.jsonl"

    def captions(self) -> dict[str, str]:
        """Returns what a killed job has left, by each photo's absolute path."""
        if not (self._file and self._file.exists()):
            return {}
        # Each record starts its own line, and the kill may have cut the last one short.
        lines = self._file.read_text("ascii").split("\n")
        return dict(json.loads(line[:-1]) for line in lines if line.endswith("]\t"))

    def add(self, photo: str, caption: str) -> None:
        if self._file:
            with self._file.open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps([os.path.abspath(photo), caption])}\t")

    def discard(self) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)
