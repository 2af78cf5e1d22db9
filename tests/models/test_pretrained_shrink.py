import json
import math
import random
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import phicap
from phicap import testing
from phicap.chunking.pair import Pair
from phicap.data.regions import Region
from phicap.decoding.beam import Hypothesis
from phicap.errors import PhicapError
from phicap.inputs.batch import ImageBatch
from phicap.models.swell_shrink.noun_swap import NounSwap
from phicap.models.swell_shrink.pretrained import INSTRUCTION, sources_of_written
from phicap.utils import registry
from phicap.utils.settings import flatten
from tests.helpers import FEW_SCENES, few_scenes, make_config, run_cli, tiny_model, weights
from tests.tiny_hub import save_lm, save_t5

KINDS = ["flan", "t5", "gpt2", "llama"]
PHRASES = [["a red circle", "a small square above a circle", "blue"], ["a triangle"], []]
TEXTS = ["A red circle above a square.", "A triangle!", "blue", "A large circle."]
OWNERS = [0, 1, 0, 2]
SMALL = [*FEW_SCENES, "data.scenes.train=24", "model.lora_rank=2", "model.max_length=12"]
SMALL += ["model.k=3", "model.swell.name=regression", "model.swell.regression.box_photos=0"]
SMALL += ["train.epochs=1", "text.min_count=1"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("lms")
    save_t5(root / "flan")
    save_t5(root / "t5", is_flan=False)
    for kind in ("gpt2", "llama"):
        save_lm(root / kind, kind)
    return root


def shrink(folder, *overrides):
    model, search = tiny_model("model=swell_shrink", f"model.lm={folder}", *overrides)
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.data /= math.sqrt(weight.shape[1])
    examples = [model.example(Pair((), text)) for text in TEXTS]
    model.prepare(examples)
    return model, search, examples


def images_of(phrases, confidence=1.0):
    regions = [[Region(text, (0, 0, 1, 1), confidence) for text in each] for each in phrases]
    return ImageBatch.of_regions(regions)


def plain_prompt(model, phrases):
    """The tokens that transformers is given for one image, with the end token."""
    text = INSTRUCTION + "".join(f" {phrase};" for phrase in phrases)
    tokens = model.subwords.tokenizer(text, add_special_tokens=False)["input_ids"]
    return [*tokens, model.subwords.end_token]


def plain_output(model, phrases, tokens):
    """Returns transformers' loss, and its logits for the caption's tokens and its end."""
    prompt, targets = plain_prompt(model, phrases), [*tokens, model.subwords.end_token]
    inputs, labels = prompt, targets
    if not model.is_t5:
        inputs, labels = prompt + targets, [-100] * len(prompt) + targets
    output = model.lm(input_ids=torch.tensor([inputs]), labels=torch.tensor([labels]))
    logits = output.logits[0] if model.is_t5 else output.logits[0, len(prompt) - 1 : -1]
    return output.loss, logits, torch.tensor(targets)


@pytest.mark.parametrize("check", testing.MODEL_CHECKS)
@pytest.mark.parametrize(("kind", "tuning"), [("flan", "lora"), ("t5", "whole"), ("gpt2", "lora")])
def test_the_contract(folders, check, kind, tuning):
    keys = {"model.tuning": tuning, "model.max_length": 6, "model.short_lists": 0}
    check({"model": "swell_shrink", "model.lm": folders / kind, **keys})


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_the_loss_is_that_of_transformers_on_each_caption_alone(folders, kind):
    model, _, examples = shrink(folders / kind)
    nats = 0
    for owner, example in zip(OWNERS, examples, strict=True):
        loss, _, targets = plain_output(model, PHRASES[owner], example.tokens)
        nats += float(loss) * len(targets)
    found = model(images_of(PHRASES)[OWNERS], examples)
    assert float(found.parts["words"]) == pytest.approx(nats / math.log(2), rel=1e-5)


@torch.no_grad()
def test_label_smoothing_is_that_of_torch(folders):
    unspoiled = ["model.region_dropout=0", "model.short_lists=0", "model.noun_swap=0"]
    keys = ["model.label_smoothing=0.3", "model.whole_softmax=1", *unspoiled]
    model, _, examples = shrink(folders / "flan", *keys)
    nats = 0
    for owner, example in zip(OWNERS, examples, strict=True):
        _, logits, targets = plain_output(model, PHRASES[owner], example.tokens)
        nats += torch.nn.CrossEntropyLoss(reduction="sum", label_smoothing=0.3)(logits, targets)
    found = model.train()(images_of(PHRASES)[OWNERS], examples)
    assert float(found.parts["words"]) == pytest.approx(float(nats) / math.log(2), rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_a_beam_of_one_is_the_greedy_search_of_transformers(folders, kind):
    keys = ["search.bs=1", "search.no_repeat_content_words=false", "model.max_length=8"]
    model, search, _ = shrink(folders / kind, *keys)
    tokenizer, end = model.subwords.tokenizer, model.subwords.end_token
    unwritten = {*tokenizer.all_special_ids, *range(len(tokenizer), model.lm.config.vocab_size)}
    for phrases, caption in zip(PHRASES, model.caption(images_of(PHRASES), search), strict=True):
        prompt = torch.tensor([plain_prompt(model, phrases)])
        (written,) = model.lm.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            min_new_tokens=1,
            max_new_tokens=8,
            suppress_tokens=sorted(unwritten - {end}),
        ).tolist()
        tokens = [x for x in written[1 if model.is_t5 else prompt.shape[1] :] if x != end]
        assert caption.text == " ".join(tokenizer.decode(tokens).split())
        loss, _, _ = plain_output(model, phrases, tokens)
        assert caption.score == pytest.approx(-float(loss) / math.log(2), abs=1e-4)


@torch.no_grad()
def test_an_images_phrases_are_encoded_once_and_their_confidence_counts(folders):
    model, _, examples = shrink(folders / "flan")
    encoded = []
    model.lm.encoder.register_forward_hook(lambda _, __, output: encoded.append(len(output[0])))
    certain = model(images_of(PHRASES)[OWNERS], examples).mean
    assert encoded == [len(PHRASES)]
    assert model(images_of(PHRASES, confidence=0.1)[OWNERS], examples).mean != certain


def test_a_words_source_is_found_whatever_its_case_and_punctuation():
    words = "A Man's T-shirt, near a tractor .".split()
    phrases = ["a yellow Tractor", "a man 's t-shirt", "a tractor"]
    assert sources_of_written(words, phrases) == [1, 1, 1, None, 2, 2, None]


def test_a_swapped_noun_is_one_that_a_phrase_shares_with_most_captions():
    phrases = ["a toy dog lying on a mat", "a cat"]
    captions = ["A toy dog on a rug.", "Dog and toy.", "A cat on a mat."]
    drawn = [NounSwap.draw(phrases, captions, random.Random(seed)) for seed in range(20)]
    assert {swap.old for swap in drawn} == {"dog"}
    assert len({swap.new for swap in drawn}) > 10
    assert NounSwap.draw(["a bus"], captions, random.Random(0)) is None
    swapped = NounSwap("dog", "otter").applied_to("A dog, a red dog and dogs. Dog or hotdog?")
    assert swapped == "An otter, a red otter and dogs. Otter or hotdog?"


@torch.no_grad()
def test_a_swapped_noun_is_in_the_prompt_and_the_caption_and_the_softmax_knows_it(
    folders, monkeypatch
):
    monkeypatch.setattr(NounSwap, "draw", lambda *_: NounSwap("circle", "zebu"))
    keys = ["model.region_dropout=0", "model.short_lists=0", "model.noun_swap=0.999999"]
    model, _, examples = shrink(folders / "flan", "model.whole_softmax=0.999", *keys)
    phrases = [[text.replace("circle", "zebu") for text in each] for each in PHRASES]
    swapped = [model.example(Pair((), text.replace("circle", "zebu"))) for text in TEXTS]
    expected = model(images_of(phrases)[OWNERS], swapped).mean
    torch.testing.assert_close(model.train()(images_of(PHRASES)[OWNERS], examples).mean, expected)


def test_characters_that_the_tokenizer_lacks(folders, caplog):
    model = shrink(folders / "flan")[0]
    tokens = model.example(Pair((), "A piñata {red} 猫 </s>")).tokens
    assert model.subwords.text_of(tokens).strip() == "A pinata red"
    assert "lacks some characters" in caplog.text
    written = Hypothesis(model.subwords.ids_of(tokens), 0, 1)
    (caption,) = model._captions([written], images_of([["a piñata"]]).regions[0])
    assert [word.phrase for word in caption.words] == [0, 0, None]
    with pytest.raises(PhicapError, match="cannot write 100% of the captions' characters"):
        model.prepare([model.example(Pair((), "красный круг"))])


def test_a_prompt_that_a_causal_model_has_no_room_for_is_refused(folders):
    model, search, _ = shrink(folders / "gpt2")
    with pytest.raises(PhicapError, match="1024 positions"):
        model.caption(images_of([["red " * 1100]]), search)


def test_an_encoder_decoder_that_is_no_t5_is_refused():
    from transformers import BartConfig

    BartConfig().save_pretrained("bart")
    Path("bart/model.safetensors").touch()
    with pytest.raises(PhicapError, match="of the type bart"):
        shrink("bart")


def shown(*arguments):
    result = run_cli("train", *arguments, "--show-config")
    assert result.status == 0, result.err
    return flatten(yaml.safe_load(result.out))


def test_its_defaults_give_way_to_presets_and_to_typed_keys():
    lstm = shown("model=swell_shrink", "data=coco")
    assert (lstm["model.lm"], lstm["model.k"], lstm["train.batch_size"]) == (None, 30, 150)
    for data in ("coco", "scenes", "custom"):
        config = shown("model=swell_shrink", "model.lm=x", f"data={data}")
        assert (config["model.k"], config["search.prior_weight"]) == (10, 0)
        assert (config["train.batch_size"], config["train.learning_rate"]) == (40, 0.002)
        assert config.keys() >= lstm.keys() - {"data.scenes"}
        assert not any(key.startswith("with_lm") for key in config)
    config = shown("model=swell_shrink", "model.lm=x", "experiment=best_coco", "model.k=30")
    assert (config["model.k"], config["search.bs"], config["train.batch_size"]) == (30, 20, 40)
    assert (config["self_critical.epochs"], config["text_stage.epochs"]) == (0, 1)
    config = shown("model=swell_shrink", "experiment=best_coco")
    assert (config["self_critical.epochs"], config["text_stage.epochs"]) == (1, 0)


def test_a_preset_may_name_the_language_model():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/t5.yaml").write_text("# @package _global_\nmodel: {lm: x, k: 7}\n")
    config = shown("--config-dir", "mine", "model=swell_shrink", "experiment=t5")
    assert (config["model.k"], config["train.batch_size"]) == (7, 40)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["model.arrangement=summary_first"], "summary_first is for the LSTM shrink"),
        (["model.summarizer=conv"], "conv is for the LSTM shrink"),
        (["model.tuning=frozen"], "untrained"),
        (["search.prior_weight=0.2"], "prior_weight must be 0"),
        (["model.lm=null", "model.tuning=whole"], "needs a language model"),
        (["model.lm=null", "model.noun_swap=0.1"], "needs a language model"),
    ],
)
def test_keys_that_cannot_apply_are_refused(keys, message):
    with pytest.raises(PhicapError, match=message):
        make_config("model=swell_shrink", "model.lm=x", *keys)


def test_a_subclass_of_the_lstm_shrink_takes_no_language_model(monkeypatch):
    class Mine(phicap.SwellShrink):
        pass

    monkeypatch.setitem(registry._registered, ("model", "mine"), registry.Plugin(Mine, {}))
    assert make_config("model=mine").model.lm is None
    with pytest.raises(PhicapError, match="model=mine changes the LSTM shrink"):
        make_config("model=mine", "model.lm=x")


def succeeds(*arguments):
    result = run_cli(*arguments)
    assert result.status == 0, result.err
    return result


@pytest.mark.parametrize(("kind", "tuning"), [("flan", "lora"), ("gpt2", "whole")])
def test_a_run_does_all_that_a_swell_shrink_run_does(folders, kind, tuning):
    shutil.copytree(folders / kind, "lm")
    Path("more.tsv").write_text("image\tcaption\n1\tA red oval.\n1\tA red oval above a square.\n")
    call = ["train", "model=swell_shrink", "model.lm=lm", f"model.tuning={tuning}", *SMALL]
    call += ["search.consensus=1", "data.text=more.tsv", "search.bs=6"]
    assert "The text stage" in succeeds(*call, "run_dir=run").err
    stored = flatten(yaml.safe_load(Path("run/config.yaml").read_text()))
    assert stored["model.lm_checksum"] and stored["search.beams_per_batch"] == 96
    names = [name for name in load_file("run/weights.safetensors") if name.startswith("lm.")]
    assert all("lora" in name for name in names) == (tuning == "lora")
    assert "is done already" in succeeds("train", "run_dir=run").err

    # The LSTM's default of 6 was typed, and must not give way to the language model's.
    assert shown("--config-dir", "run")["search.bs"] == 6
    assert shown("init_from=run")["search.bs"] == 6
    first = weights("run")
    succeeds("train", "run_dir=run", "train.epochs=2")
    assert weights("run") != first
    succeeds("train", "init_from=run", *FEW_SCENES, "train.epochs=1", "run_dir=tuned")
    assert "cannot search as an ensemble" in run_cli("ensemble", "run", "tuned", "--into", "x").err
    assert "self-critical" in run_cli(*call, "self_critical.epochs=1", "run_dir=other").err
    assert not Path("other").exists()
    succeeds("eval", "run")
    assert "model.lm=FOLDER" in succeeds("export", "run", "--into", "run.zip").err

    Path("lm").rename("moved")
    photo = few_scenes().splits["val"][0].path
    caption = ["caption", photo, "--run", "run.zip", "model.lm=moved"]
    (said,) = succeeds(*caption, "--json", "--sub-captions", "--count", "2").lines
    assert said["caption"] == json.loads(Path("run/captions-val.json").read_text())[0]["caption"]
    assert [word["text"] for word in said["words"]] == said["caption"].split()
    assert len(said["sub_captions"]) == len(said["phrases"]) == 3
    assert "came from" in succeeds(*caption, "--explain", "--report", "page.html").out
    assert "was fixed" in run_cli(*caption, "model.lm=null").err
    summary = phicap.Captioner.load("run", {"model.lm": "moved"}).summarize(["a yellow tractor"])
    assert [phrase.text for phrase in summary.phrases] == ["a yellow tractor"]


def test_the_features_command_fetches_the_language_model(folders, monkeypatch):
    fetched = []
    monkeypatch.setattr(
        "phicap.inputs.hub_files.fetch", lambda name, *_: fetched.append(name) or folders / "flan"
    )
    succeeds("features", "model=swell_shrink", "model.lm=some/t5", *SMALL)
    assert fetched == ["some/t5"]


def test_a_run_from_before_these_keys_keeps_its_lstm(folders):
    succeeds("train", "model=swell_shrink", *SMALL, "model.width=8", "run_dir=run")
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    added = "lm lm_revision lm_checksum tuning lora_rank lm_learning_rate whole_softmax noun_swap"
    for key in added.split():
        del config["model"][key]
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    succeeds("export", "run", "--into", "run.zip")
    lm = f"model.lm={folders / 'flan'}"
    assert "model.lm was fixed" in run_cli("eval", "run", lm).err
    tuning = run_cli("train", "init_from=run", lm, *FEW_SCENES)
    assert "the other kind of shrink" in tuning.err
