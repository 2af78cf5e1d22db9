"""A data set's or a preset's file gives keys to some models only, under `for_models`."""

import re
from pathlib import Path

import pytest
import yaml

import phicap
from phicap.utils.settings import flatten
from tests.helpers import ROOT, make_config


def with_own_preset(text, **keys):
    Path("experiment").mkdir(exist_ok=True)
    Path("experiment/mine.yaml").write_text(f"# @package _global_\n{text}")
    own = {"hydra.searchpath": [f"file://{Path.cwd()}"], "experiment": "mine"}
    return flatten(phicap.show_config(own | keys))


@pytest.mark.parametrize("model", ["lm", "swell_shrink"])
@pytest.mark.parametrize(("preset", "epochs"), [("best_coco", 12), ("best_flickr8k", 14)])
def test_the_best_presets_go_with_models_that_lack_some_of_their_keys(preset, epochs, model):
    config = make_config(f"experiment={preset}", f"model={model}")
    expected = 10 if model == "swell_shrink" else epochs  # The presets give it epochs of its own.
    assert (config.train.epochs, config.search.bs) == (expected, 20)


def test_a_preset_wins_over_the_data_set_and_a_typed_key_over_both():
    assert make_config("data=scenes").model.width == 96
    assert with_own_preset("model: {width: 256}")["model.width"] == 256
    preset = "model: {width: 256}\nfor_models: {phi_lstm: {model: {width: 32}}}"
    assert with_own_preset(preset)["model.width"] == 32
    assert with_own_preset(preset, model="flat")["model.width"] == 256
    assert with_own_preset(preset, **{"model.width": 8})["model.width"] == 8


def test_the_manuals_preset_gives_each_model_its_keys():
    (preset,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.DOTALL)
    flat, transformer, lm = (
        with_own_preset(preset, model=x) for x in ("flat", "transformer", "lm")
    )
    assert flat["model.attention"] and "model.attention" not in transformer
    assert flat["model.label_smoothing"] == transformer["model.label_smoothing"] == 0.2
    assert lm["train.epochs"] == 20 and "model.label_smoothing" not in lm
    assert not any(key.startswith("for_models") for key in flat)


def test_a_preset_that_includes_another_has_all_its_keys():
    assert with_own_preset("defaults: [best_coco]") == flatten(
        phicap.show_config({"experiment": "best_coco"})
    )


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{phi-lstm: {seed: 1}}", "unknown model phi-lstm. Choose from: any, flat"),
        ("[flat]", "must give keys to each name"),
        ("{flat: 3}", "must give keys to each name"),
    ],
)
def test_a_wrong_section_is_named(section, message):
    with pytest.raises(phicap.PhicapError, match=f"In experiment/mine, .*{message}"):
        with_own_preset(f"for_models: {section}")


def test_no_shipped_key_for_any_model_is_misspelt():
    """A key that no model has would be skipped without a word."""
    files = {path: yaml.safe_load(path.read_text()) for path in (ROOT / "configs").glob("*/*.yaml")}
    known = set(flatten(phicap.show_config()))
    for path, values in files.items():
        if path.parent.name == "model":
            known |= flatten(values).keys()
    for path, values in files.items():
        assert flatten(values.get("for_models", {}).get("any", {})).keys() <= known, path
