"""Writes one stage's curves, as JSON lines and for TensorBoard, on the first rank only."""

import json
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from textwrap import indent
from typing import TYPE_CHECKING, Any

from phicap.runs.folder import HISTORY, STEPS, TENSORBOARD, RunFolder
from phicap.utils import ranks
from phicap.utils.files import parse_json, read_text, write_bytes, writing

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

NOT_CURVES = ("stage", "epoch", "step", "time", "samples")


class Curves:
    def __init__(self, folder: RunFolder, stage: str) -> None:
        self.folder = folder
        self.stage = stage
        self._board: SummaryWriter | None = None

    def open_at(self, epoch: int, step: int) -> None:
        """Drops the lines that a stopped job wrote after its checkpoint, so none comes twice."""
        if ranks.rank():
            return
        from torch.utils.tensorboard import SummaryWriter

        board = self.folder.path / TENSORBOARD / self.stage
        with suppress(FileNotFoundError):
            shutil.rmtree(board)
        self._board = SummaryWriter(str(board))
        for name, key, last in ((STEPS, "step", step), (HISTORY, "epoch", epoch)):
            for line in self._truncate(name, key, last):
                _draw(self._board, name, line)

    def _truncate(self, name: str, key: str, last: int) -> list[dict[str, Any]]:
        """Drops this stage's lines whose `key` is past `last`, and returns its other lines."""
        path = self.folder.path / name
        # What follows the last line break is a line that was cut short.
        texts = read_text(path).split("\n")[:-1] if path.exists() else []
        lines = [parse_json(text, path, number) for number, text in enumerate(texts, 1)]
        kept = [line for line in lines if line["stage"] != self.stage or line[key] <= last]
        write_bytes(path, "".join(json.dumps(line) + "\n" for line in kept).encode())
        return [line for line in kept if line["stage"] == self.stage]

    def log_step(self, figures: Mapping[str, Any]) -> None:
        self._log(STEPS, figures)

    def log_epoch(self, figures: Mapping[str, Any]) -> None:
        self._log(HISTORY, figures)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _log(self, name: str, figures: Mapping[str, Any]) -> None:
        if not self._board:
            return
        line = {"stage": self.stage, **figures, "time": round(time.time(), 1)}
        path = self.folder.path / name
        with writing(path), path.open("a", encoding="utf-8") as lines:
            print(json.dumps(line), file=lines)
        _draw(self._board, name, line)
        self._board.flush()
        for logger in self.folder.loggers:
            logger(_scalars(name, line), self.stage, line["step"])


def _scalars(file: str, line: Mapping[str, Any]) -> dict[str, float]:
    def tag(key: str) -> str:
        if file == STEPS:
            section = "batch"
        elif key.startswith("val_"):
            section = "val"
        else:
            section = "train"
        return f"{section}/{key.removeprefix('val_')}"

    return {tag(key): value for key, value in line.items() if key not in NOT_CURVES}


def _draw(board: "SummaryWriter", file: str, line: Mapping[str, Any]) -> None:
    step = line["step"]
    when = line["time"]
    for tag, value in _scalars(file, line).items():
        board.add_scalar(tag, value, step, when)
    if samples := line.get("samples"):
        # TensorBoard reads Markdown, in which indented lines stay as they are.
        text = "\n".join(f"{name}: {caption}" for name, caption in samples.items())
        board.add_text("samples", indent(text, "    "), step, when)
