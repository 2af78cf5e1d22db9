import json
import re
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import reproduce
from PIL import Image

from phicap.errors import PhicapError
from phicap.metrics import SPICE_SCORES
from phicap.metrics.novelty import novelty
from phicap.text.tokens import tokenize
from reproduction import gain, measure, plan, work
from reproduction.claims import CLAIMS, papers_gap, verdict
from reproduction.paper import REFERENCES, published
from tests.helpers import FEW_SCENES, contents, flickr8k, needs_shared, run_cli

QUICK = [*FEW_SCENES, "model.width=16", "train.epochs=2", "model.max_length=6"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(plan, "THRESHOLDS", (-3.0, -1.0))
    monkeypatch.setattr(work, "show_notes", lambda: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["reproduce.py", *arguments])
        return reproduce.main()

    return call


def test_the_page_holds_what_eval_gives_and_a_second_start_redoes_nothing(script, tmp_path):
    arguments = [*QUICK, f"data.root={tmp_path / 'scenes'}", "--seeds", "2", "--runs", "r"]
    assert script(*arguments, "--page", "my page.md", "--note", "<b>") == 0
    page, before = Path("my page.md").read_text(encoding="utf-8"), contents("r")
    assert str(tmp_path) not in page and r"\<b\>" in page and "not computed" in page
    assert "Of the 12 runs, 12 ended at `train.epochs`" in page
    plots = re.findall(r"\]\(my%20(page-\w+\.png)\)", page)
    assert len(plots) == 3 and all(Image.open(f"my {plot}").width > 500 for plot in plots)
    assert script(*arguments) == 0 and contents("r").items() > before.items()

    wide = ["search.bs=20", "search.length_exponent=1", "--json"]
    scores = [run_cli("eval", f"r/defaults/flat-seed{n}", *wide).lines[0] for n in (1, 2)]
    row = [line for line in page.splitlines() if line.startswith("| flat, b=20")][1].split(" | ")
    assert row[1].startswith(f"{fmean(each['bleu_1_no_bp'] for each in scores):.1f} ± ")
    assert row[-1].startswith(f"{fmean(each['cider'] for each in scores):.1f} ± ")
    assert "refinement" in json.loads(Path("r/defaults/refined-seed1/run.json").read_text())


def test_table_iii_judges_each_kind_of_tuple_by_its_own_score(script, monkeypatch):
    def by_system(captions, _):
        """Every system gets the same scores, except that the flat ones know no colour."""
        scores = np.full((len(captions), len(SPICE_SCORES)), 0.5)
        for place, file in enumerate(scored):
            if "flat" in file.parent.name:
                scores[12 * place : 12 * (place + 1), list(SPICE_SCORES).index("spice_color")] = 0
        return scores

    scored, read = [], measure.read_results
    monkeypatch.setattr(measure, "read_results", lambda file: scored.append(file) or read(file))
    monkeypatch.setattr("phicap.metrics.scores.spice_scores", by_system)
    assert script(*QUICK, "train.epochs=1", "--seeds", "1", "--spice", "--page", "page.md") == 0
    lines = Path("page.md").read_text(encoding="utf-8").splitlines()
    colours, objects = ([x for x in lines if f"Better {y}" in x] for y in ("colours", "objects"))
    assert colours and all(line.count("**holds** (+50.0") == 2 for line in colours)
    assert objects and all(line.count("**not shown** (+0.0") == 2 for line in objects)


def test_a_papers_preset_is_trained_once_and_refined_only_where_planned():
    jobs = plan.plan(["experiment=paper_coco"], [1], Path("r"))
    assert [getattr(job.config.model, "refine", None) for job in jobs] == [True, False, None]
    assert {job.config.model.width for job in jobs} == {512}
    with pytest.raises(PhicapError, match="sets seed itself"):
        plan.plan(["seed=3"], [1], Path("r"))


@pytest.mark.parametrize(
    ("gains", "p", "expected"),
    [
        ([1, 2], 0.01, "holds"),
        ([1, 2], None, "holds"),
        ([-1, -2], 0.01, "fails"),
        ([1, 2], 0.2, "not shown"),
        ([3, -1], 0.01, "not shown"),
        ([0], None, "not shown"),
    ],
)
def test_a_verdict_needs_every_seed_and_the_paired_test(gains, p, expected):
    assert verdict(gains, p) == expected


def test_the_papers_own_gaps_are_to_its_best_baseline():
    gaps = {(c.rivals[0], c.figure): papers_gap(c, published("flickr30k")) for c in CLAIMS}
    assert gaps[plan.PLAIN, "bleu_4_no_bp"] == pytest.approx(19.3 - 18.6)
    assert gaps[plan.FLAT_3, "meteor"] == pytest.approx(18.2 - 17.8)
    assert gaps[plan.FLAT_3, "seen"] == pytest.approx(9.3 - 9.4)
    assert gaps[plan.FLAT_3, "cider"] is None


@needs_shared
def test_the_references_figures_are_those_of_table_iv():
    data, paper = flickr8k(), published("flickr8k")[REFERENCES]
    ours = novelty(data.captions("test"), map(tokenize, data.captions("train")))
    assert ours == pytest.approx({name: paper[name] for name in ours}, rel=0.02, abs=0.1)


def test_a_trials_row_has_its_keys_what_eval_gives_and_the_gap_to_the_first(script, tmp_path):
    keys = [*QUICK, f"data.root={tmp_path / 'scenes'}", "model.image_every_step=false"]
    keys += ["train.batch_size=30", "train.learning_rate=0.05"]
    swept = ["model=phi_lstm,flat", "model.dropout=0.05,0.6", "seed=1"]
    assert run_cli("train", "-m", *keys, *swept, "run_dir=s").status == 0
    assert script(*keys, "--seeds", "1", "--page", "page.md", "--trials", "s") == 0
    page = Path("page.md").read_text(encoding="utf-8")
    assert str(tmp_path) not in page and "--trials RUNS" in page
    assert "| **`model=phi_lstm model.dropout=0.05 model.refine=false`** |" in page

    def scores(run):
        searches = [[f"{k}={v}" for k, v in x[True].items()] for x in (plan.NO_GUARD, plan.GUARD)]
        plain, guarded = (run_cli("eval", run, "--split", "val", *x, "--json") for x in searches)
        found = [x.lines[0]["bleu_4_no_bp"] for x in (plain, guarded)] + [plain.lines[0]["cider"]]
        return [round(score, 1) for score in found]

    block = page.partition("| **`model=flat model.dropout=0.05`** |")[2].splitlines()[1:3]
    first, second = (line.strip("| ").split(" | ") for line in block)
    before, after = scores("s/2"), scores("s/3")
    assert (first[0], second[0]) == ("None", "`model.dropout=0.6`")
    assert min(before) > 0 and before != after
    assert first[2:5] == [f"{score:.1f}" for score in before]
    assert second[2:5] == [f"{y:.1f} ({y - x:+.1f})" for x, y in zip(before, after, strict=True)]


@pytest.mark.parametrize(
    ("refined", "outcome"), [(21.3, "runs reach"), (21.2, "runs do not reach")]
)
def test_only_the_papers_own_search_can_reach_its_gain(refined, outcome):
    def block(guarded, scores):
        seeds = [measure.Seed(None, None, {"bleu_4_no_bp": score}, {}) for score in scores]
        names = plan.FLAT_3, plan.FLAT_20, plan.REFINED
        rows = {name: measure.Row([seed]) for name, seed in zip(names, seeds, strict=True)}
        return measure.Block(plan.RECIPES[0], guarded, rows, {})

    config = plan.plan(["experiment=paper_flickr8k"], [1], Path("r"))[0].config
    blocks = [block(False, [17, 18, refined]), block(True, [19, 18, 25])]
    measured = measure.Measured({"phi_lstm": config}, "test", "", blocks, {})
    text = " ".join(next(gain.verdict_on_gain(measured)).split())
    assert outcome in text and f"is +3.3. Here it is {refined - 18:+.1f} with" in text
    assert "+6.0 with the guard" in text
