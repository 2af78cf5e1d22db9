import json
import re
import sys
from pathlib import Path
from statistics import fmean

import measure_paper_setting
import numpy as np
import pytest
import reproduce
from PIL import Image

from phicap.errors import PhicapError
from phicap.metrics import SPICE_SCORES
from phicap.metrics.novelty import novelty
from phicap.text.tokens import tokenize
from reproduction import measure, plan, work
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


def test_a_sweeps_table_holds_what_eval_gives_with_and_without_the_guard(no_java):
    assert run_cli("train", "-m", *QUICK, "model=phi_lstm,flat", "run_dir=s").status == 0
    lines = measure_paper_setting.trials([Path("s")]).splitlines()[2:]
    for line, model in zip(lines, ("phi_lstm", "flat"), strict=True):
        run, name, _, plain, guarded, cider, *_ = line.strip("| ").split(" | ")
        keys = [
            [f"{k}={v}" for k, v in x[model == "flat"].items()] for x in (plan.NO_GUARD, plan.GUARD)
        ]
        scores = [run_cli("eval", run, "--split", "val", *x, "--json").lines[0] for x in keys]
        assert name == model and cider == f"{scores[0]['cider']:.1f}"
        assert [plain, guarded] == [f"{x['bleu_4_no_bp']:.1f}" for x in scores]
