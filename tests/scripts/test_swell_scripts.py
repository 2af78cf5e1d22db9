import json
import sys
from pathlib import Path

import draw_regions
import pytest
import reproduce_swell_shrink
from PIL import Image
from score_scene_objects import finds, found_objects

from phicap import Phrase
from phicap.data.regions import Region
from phicap.data.scene_regions import scene_objects
from reproduction import work
from reproduction.swell_shrink import plan
from tests.helpers import FEW_SCENES, few_scenes, run_cli


def test_the_tables_hold_what_eval_gives_and_one_swell_serves_all(monkeypatch):
    quick = ["model.width=8", "train.epochs=1", "model.swell.width=8", "model.swell.epochs=1"]
    quick += ["model.swell.min_confidence=0", "train.batch_size=50"]
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(work, "show_notes", lambda: None)
    monkeypatch.setattr(sys, "argv", ["script", *FEW_SCENES, *quick, "--runs", "r"])
    assert reproduce_swell_shrink.main() == 0
    histories = [path.read_text() for path in Path("r").glob("*/*/history.jsonl")]
    assert len(histories) == 21 and sum('"swell"' in text for text in histories) == 1

    run = "r/lstm-random-30-transformation_first/seed1"
    scores = run_cli("eval", run, "search.bs=2", "--json").lines[0]
    row = f"| LSTM, beam 2 | {scores['cider']:.1f} (95.2) | {scores['bleu_3']:.1f} (40.4) |"
    assert row in Path("r/README.md").read_text(encoding="utf-8")
    assert json.loads(Path(run, "run.json").read_text())["swell"]["labels"] == "annotated"

    assert "not run" not in Path("r/README.md").read_text(encoding="utf-8")
    monkeypatch.setattr(sys, "argv", [*sys.argv, "--claims"])
    assert reproduce_swell_shrink.main() == 0
    page = Path("r/README.md").read_text(encoding="utf-8")
    assert all(claim in page for claim in plan.CLAIMS) and "--claims" in page
    assert "| CIDEr-D | 10 | not run (88.3) |" in page

    monkeypatch.setattr(sys, "argv", [*sys.argv[:-1], "--table-2"])
    assert reproduce_swell_shrink.main() == 0
    page = Path("r/README.md").read_text(encoding="utf-8")
    assert row in page and "--table-2" in page and "Table 3" not in page
    assert "Of the 4 runs, 4 were best at their last epoch." in " ".join(page.split())


def test_each_claim_is_one_that_the_papers_figures_make():
    for system, rivals in plan.CLAIMS.values():
        assert all(plan.PAPER[system]["cider"] > plan.PAPER[x]["cider"] for x in rivals)


@pytest.mark.parametrize(
    ("text", "right", "expected"),
    [("a big red circle", 48, True), ("a red square", 48, False), ("a red circle", 23, False)],
)
def test_an_object_needs_its_box_colour_and_shape(text, right, expected):
    phrase = Phrase(text, 0, True, False, (0, 0, right, 48))
    assert finds(phrase, Region("a small red circle", (0, 0, 0.5, 0.5))) == expected


def test_every_validation_object_is_counted(swell_run):
    objects = [x for image in few_scenes().splits["val"] for x in scene_objects(0, image.name)]
    assert len(found_objects(swell_run)) == len(objects)


def test_regions_are_drawn_on_one_sheet(swell_run, monkeypatch):
    photos = [str(image.path) for image in few_scenes().splits["val"][:5]]
    monkeypatch.setattr(sys, "argv", ["script", str(swell_run), *photos])
    assert draw_regions.main() == 0 and Image.open("regions.png").size == (1600, 1200)
