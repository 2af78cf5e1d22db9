"""A reader can follow one training step through a few files."""

import sys
from pathlib import Path

import phicap
from phicap.training import loop
from tests.helpers import TINY, run_cli

PACKAGE = str(Path(phicap.__file__).parent)


def test_a_step_of_phi_lstm_crosses_at_most_eight_files(monkeypatch):
    crossed = set()
    step = loop.train_step

    def note_file(frame, event, _):
        file = frame.f_code.co_filename
        if event == "call" and file.startswith(PACKAGE):
            crossed.add(Path(file).relative_to(PACKAGE).as_posix())

    def traced(*arguments):
        profiler = sys.getprofile()
        sys.setprofile(note_file)
        try:
            return step(*arguments)
        finally:
            sys.setprofile(profiler)

    monkeypatch.setattr(loop, "train_step", traced)
    assert run_cli("train", *TINY, "train.epochs=1", "train.batch_size=150").status == 0
    assert {"training/step.py", "models/phi_lstm/model.py"} <= crossed
    assert len(crossed) <= 8, sorted(crossed)
