import json
from pathlib import Path

import pytest

from tests.helpers import ROOT, TINY, few_scenes, make_config, run_cli

PRESETS = sorted(path.stem for path in (ROOT / "configs/experiment").glob("*.yaml"))


@pytest.mark.parametrize(
    ("data", "width", "batch", "words", "units", "threshold"),
    [
        ("flickr8k", 256, 300, 24, 20, -1.6),
        ("flickr30k", 512, 500, 36, 30, -1.6),
        ("coco", 512, 700, 23, 18, -1.5),
    ],
)
def test_the_paper_presets_hold_section_6c(data, width, batch, words, units, threshold):
    phi, flat = (
        make_config(f"experiment=paper_{data}", f"model={m}") for m in ("phi_lstm", "flat")
    )
    for config in (phi, flat):
        assert (config.data.name, config.encoder.name, config.chunker.name) == (
            data,
            "vgg16",
            "corenlp",
        )
        assert (config.model.width, config.model.image_every_step) == (width, False)
        train = config.train
        assert (train.batch_size, train.optimizer, train.learning_rate) == (batch, "rmsprop", 0.001)
    assert (flat.model.max_length, flat.search.bs) == (words, 3)
    assert (phi.model.max_length, phi.model.max_phrase_length, phi.model.refine) == (units, 7, True)
    assert (phi.search.bp, phi.search.bs, phi.search.threshold_log2) == (30, 20, threshold)
    assert (phi.search.ban_repeated, phi.search.keep_function_words) == ("nothing", False)
    assert (flat.search.no_repeat_ngram_size, flat.search.no_repeat_content_words) == (0, False)


@pytest.mark.parametrize("model", ["flat", "transformer"])
def test_the_best_presets_controls_get_its_training_and_a_guard(model):
    phi, control = (
        make_config("experiment=best_flickr8k", f"model={x}") for x in ("phi_lstm", model)
    )
    for key in ("epochs", "weight_decay", "monitor"):
        assert getattr(control.train, key) == getattr(phi.train, key)
    assert control.model.grid == phi.model.grid == 8 and control.model.tie_embeddings
    assert control.search.consensus and control.search.no_repeat_content_words


def test_the_swell_shrink_preset_holds_section_4_1():
    config = make_config("experiment=paper_swell_shrink")
    model, train = config.model, config.train
    assert (config.data.name, config.encoder.name, config.search.bs) == ("coco", "vgg16", 2)
    assert (model.width, model.k, model.order, model.summarizer) == (
        512,
        30,
        "salient_first",
        "bilstm",
    )
    assert (train.learning_rate, train.beta1, train.max_gradient_value) == (1e-4, 0.8, 1)
    assert (train.schedule, train.halve_every, model.image_every_step) == ("halving", 10, False)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_starts_with_another_encoder_and_chunker(preset):
    source = few_scenes().source
    stand_ins = ["encoder=pixels", "chunker=builtin", f"data.captions={source}"]
    quick = [f"data.root={source.parent}", "model.width=8", "train.epochs=1"]
    if "swell" in preset:
        quick += ["data.regions=null", "model.swell.width=8", "model.swell.epochs=1"]
    result = run_cli("train", f"experiment={preset}", *stand_ins, *quick)
    assert result.status == 0, result.err


def test_refinement_is_a_stage_whose_changes_are_recorded():
    # So narrow a beam leaves out most last words.
    assert run_cli("train", *TINY, "model.refine=true", "search.bp=2", "run_dir=r").status == 0
    changes = json.loads(Path("r/run.json").read_text())["refinement"]
    assert 0 < changes["restored"] <= changes["restored"] + changes["trimmed"] < changes["phrases"]
    history = [json.loads(line) for line in Path("r/history.jsonl").read_text().splitlines()]
    assert [epoch["stage"] for epoch in history] == ["refinement"] * 3 + ["model"] * 3
    assert history[3]["loss_phrases"] < history[0]["loss_phrases"]


def test_a_paper_run_keeps_its_settings():
    source = few_scenes().source
    train = ["train", "experiment=paper_flickr8k", "encoder=pixels", "chunker=builtin", "run_dir=r"]
    train += [f"data.captions={source}", f"data.root={source.parent}", "model.width=8"]
    train += ["train.epochs=1", "model.refine=false"]
    then = ["search.ban_repeated=last_word", "train.monitor=cider", "train.patience=5"]
    then += ["model.refine_epochs=3"]
    assert run_cli(*train, *then).status == 0
    assert "done already" in run_cli(*train).err
