import copy
import itertools
import json
import shutil
from pathlib import Path

import pytest

from phicap import Captioner, CaptionOptions
from phicap.models.ensemble import Ensemble
from phicap.runs.folder import RunFolder
from tests.helpers import MODELS, TINY, contents, few_scenes, random_images, run_cli, tiny_model


@pytest.mark.parametrize("variant", MODELS.values(), ids=MODELS)
def test_a_model_with_its_own_copies_says_what_it_says_alone(variant):
    model, search = tiny_model(*variant, words="a b c d e f")
    inputs, include = random_images(model, 4), ("b c",) * bool(model.max_included_words)

    def said(generator):
        given = list(map(next, generator.beams(inputs, CaptionOptions(search, include))))
        return generator.caption(inputs, search) + given

    ensemble = Ensemble([model, copy.deepcopy(model), copy.deepcopy(model)])
    for ours, theirs in zip(said(ensemble), said(model), strict=True):
        assert (ours.text, ours.score) == (theirs.text, pytest.approx(theirs.score, abs=1e-4))


@pytest.mark.parametrize("seed", range(3))
def test_search_finds_the_best_caption_of_the_members_mean_distribution(seed):
    flat = ["model=flat", "model.max_length=3", "search.bs=60", "search.length_exponent=1"]
    model, search = tiny_model(*flat, seed=seed)
    members = [model, tiny_model(*flat, "model.width=4", seed=seed + 9)[0]]
    image = random_images(model, 1)

    def score(ids):
        hidden = [x.decoder(x.encode(image), [ids], image.index) for x in members]
        probs = sum(x.decoder.output(h).softmax(1) for x, h in zip(members, hidden, strict=True))
        return (probs / 2)[range(len(ids) + 1), [*ids, 0]].log2().mean().item()

    every = [ids for size in (1, 2, 3) for ids in itertools.product((2, 3, 4), repeat=size)]
    best = max(every, key=score)
    (caption,) = Ensemble(members).caption(image, search)
    assert caption.text == model.vocabulary.decode(best)
    assert caption.score == pytest.approx(score(best), abs=1e-4)


def test_an_ensemble_is_a_run_that_needs_its_members_no_longer(run):
    other = ["seed=1", "model.width=16", "search.length_exponent=0.5"]  # Its search goes unused.
    assert run_cli("train", *TINY, *other, "run_dir=sweep/1").status == 0
    shutil.move(run, "sweep/0")
    assert run_cli("ensemble", "sweep", "--into", "joined").status == 0
    before = contents("joined")
    assert "holds a run" in run_cli("ensemble", "sweep", "--into", "joined").err
    assert "is an ensemble" in run_cli("train", *TINY, "init_from=joined").err
    assert contents("joined") == before
    assert run_cli("eval", "joined", "--split", "val").status == 0
    table = run_cli("compare", "sweep/0", "joined", "--json", "--report", "r.html").lines[0]
    assert table["rows"][1]["settings"] == {"ensemble": 2, "model.width": "24,16"}

    photos = [image.path for image in few_scenes().splits["val"]]
    alone = Captioner.load("sweep/0").caption(photos)
    shutil.rmtree("sweep")
    joined = Captioner.load(shutil.move("joined", "moved")).caption(photos)
    scored = json.loads(Path("moved/captions-val.json").read_text())
    assert [x.text for x in joined] == [x["caption"] for x in scored]
    assert [x.score for x in joined] != [x.score for x in alone]


def test_swell_shrink_runs_join_if_they_share_a_swell(swell_run):
    other, photo = shutil.copytree(swell_run, "other"), few_scenes().splits["val"][0].path
    assert run_cli("ensemble", swell_run, other, "--into", "joined").status == 0
    assert run_cli("caption", photo, "--run=joined") == run_cli("caption", photo, "--run=other")
    swell = RunFolder(Path("other/swell"))
    swell.write_weights({name: 2 * weight for name, weight in swell.weights().items()})
    assert "model.swell.reuse" in run_cli("ensemble", swell_run, other, "--into", "x").err


def test_runs_that_cannot_join_are_named(run, swell_run, attention_run):
    other = shutil.copytree(run, "other")
    words = json.loads(Path("other/vocabulary.json").read_text())
    Path("other/vocabulary.json").write_text(json.dumps(words[::-1]))
    causes = {run: "two runs", swell_run: "their model", attention_run: "model.attention"}
    for second, cause in (causes | {other: "their vocabulary", "gone": "no run"}).items():
        result = run_cli("ensemble", run, second, "--into", "joined")
        assert result.status == 2 and cause in result.err and not Path("joined").exists()
