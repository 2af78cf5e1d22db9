import json
from pathlib import Path

import pytest
import torch
from PIL import Image

import phicap
from phicap.models.hub import HubCaptioner
from phicap.models.hub_inputs import CHAT_PROMPT
from tests import tiny_hub
from tests.helpers import FEW_SCENES, few_scenes, run_cli

SHORT = "search.max_new_tokens=6"


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub") / "chat"
    return folder, *tiny_hub.save_chat_captioner(folder)


@pytest.fixture
def photos():
    return [image.path for image in few_scenes().splits["test"]][:4]


def said(photos, run, *keys):
    result = run_cli("caption", *photos, "--run", run, SHORT, *keys, "--json")
    assert result.status == 0, result.err
    return [line["caption"] for line in result.lines]


@torch.no_grad()
def own(model, tokenizer, inputs, skip=0, **how):
    ids = model.generate(**inputs, max_new_tokens=6, **how)[0, skip:]
    return " ".join(tokenizer.decode(ids, skip_special_tokens=True).split())


@pytest.mark.parametrize(
    ("keys", "prompt", "beams"),
    [
        ([], CHAT_PROMPT, 1),
        (["search.prompt=What, if ${any}, is it?", "search.bs=3"], "What, if ${any}, is it?", 3),
        (["search.beams_per_batch=4", "encoder.batch_size=4"], CHAT_PROMPT, 1),
    ],
)
def test_a_chat_model_says_what_transformers_says(chat, photos, keys, prompt, beams, empty_cache):
    (folder, model, processor), expected = chat, []
    for photo in photos:
        inputs = processor(images=Image.open(photo), text=f"<image>{prompt}:", return_tensors="pt")
        expected.append(own(model, processor, inputs, inputs.input_ids.shape[1], num_beams=beams))
    assert said(photos, folder, *keys) == expected and any(expected)


def test_in_bfloat16_it_says_what_transformers_says_and_keeps_its_captions_apart(chat, photos):
    folder, model, processor = chat
    model = type(model).from_pretrained(folder, dtype=torch.bfloat16)
    text = f"<image>{CHAT_PROMPT}:"
    inputs = processor(images=Image.open(photos[0]), text=text, return_tensors="pt")
    expected = own(model, processor, inputs.to(torch.bfloat16), inputs.input_ids.shape[1])
    asked = [{"search.max_new_tokens": 6, "search.precision": x} for x in (None, "bfloat16")]
    exact, lowered = (phicap.Captioner.load(folder, x).caption(photos[0])[0] for x in asked)
    assert lowered.text == expected and lowered.score != exact.score


def test_so_do_models_without_a_chat(photos):
    model, images, tokenizer = tiny_hub.save_encoder_decoder("vit")
    expected = [own(model, tokenizer, images(Image.open(x), return_tensors="pt")) for x in photos]
    assert said(photos, "hf:vit") == expected
    assert "takes no prompt" in run_cli("caption", photos[0], "--run", "vit", "search.prompt=a").err

    model, processor = tiny_hub.save_blip("blip")
    for prompt in (None, "a photo of"):
        inputs = processor(Image.open(photos[0]), prompt, return_tensors="pt")
        keys = [f"search.prompt={prompt or 'null'}"]
        assert said(photos[:1], "blip", *keys) == [own(model, processor, inputs)]


def test_samples_are_seeded(chat, photos, empty_cache):
    first, other = (said(photos, chat[0], "search.top_k=50", f"search.seed={x}") for x in (0, 1))
    for file in empty_cache.glob("captions/*"):
        file.unlink()
    assert said(photos[::-1], chat[0], "search.top_k=50")[::-1] == first != other


def test_phrases_come_from_the_chunker_and_scores_from_their_own_tokens(chat):
    model = phicap.Captioner.load(chat[0])._run.model
    caption = model._caption(
        "A dog on the T-shirt.", [(1, -1), (5, -3), (8, -8), (20, -4), (21, 0)]
    )
    assert [(x.text, x.score) for x in caption.phrases] == [("A dog", -2), ("the T-shirt", -4)]
    assert (caption.sentence, caption.score) == ("dog on shirt", -16 / 5)


def test_eval_goes_on_where_it_stopped_and_compare_agrees(chat, run, empty_cache, monkeypatch):
    call, write, calls = (
        ["eval", chat[0], "data=scenes", *FEW_SCENES, "--json"],
        HubCaptioner._write,
        [],
    )

    def stopping(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return write(*arguments)

    monkeypatch.setattr(HubCaptioner, "_write", stopping)
    assert "Name the data set" in run_cli("eval", chat[0]).err
    assert run_cli(*call).status == 130
    (scores,) = run_cli(*call).lines
    assert len(calls) == 13 and scores["images"] == 12 and scores["seen"] is None
    run_cli("eval", run, *["data=scenes", *FEW_SCENES])
    rows = run_cli("compare", run, chat[0], "--json").lines[0]["rows"]
    assert rows[1]["name"] == "chat" and rows[1]["scores"]["rouge_l"]["mean"] == scores["rouge_l"]


def test_code_that_comes_with_a_model_is_never_run(chat, photos):
    Path("own").mkdir()
    for file in chat[0].iterdir():
        Path("own", file.name).write_bytes(file.read_bytes())
    Path("own/mine.py").write_text("open('ran', 'w')")
    classes = {"AutoConfig": "mine.Config", "AutoModelForImageTextToText": "mine.Model"}
    Path("own/config.json").write_text(json.dumps({"model_type": "mine", "auto_map": classes}))
    result = run_cli("caption", photos[0], "--run", "own")
    assert result.status == 2 and "Cannot load" in result.err and not Path("ran").exists()


def test_it_is_not_trained_or_exported(chat):
    for call in (["train", "model=hub"], ["train", f"init_from={chat[0]}"]):
        assert run_cli(*call).status == 2
    assert "no run of phicap's" in run_cli("export", chat[0], "--into", "a.zip").err


def test_it_is_no_trainable_model_and_gets_no_run_folder(chat, empty_cache, no_java):
    assert not issubclass(HubCaptioner, phicap.CaptionModel)
    keys = dict(key.split("=") for key in ["data=scenes", *FEW_SCENES])
    keys = {key: int(value) if value.isdigit() else value for key, value in keys.items()}
    scores = phicap.evaluate(chat[0], "val", keys | {"search.max_new_tokens": 2})
    assert scores["images"] == 12 and not list(empty_cache.rglob("run.json"))
    captions, metrics = sorted(empty_cache.glob("results/*/*"))
    assert captions.name.startswith("captions-val-max_new_tokens=2-data=")
    assert json.loads(metrics.read_text()) == scores
    assert phicap.Captioner.load(chat[0]).name == "hf:chat"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search.consensus=1"], "need a run's training captions"),
        (["search.promt=a"], "Did you mean search.prompt?"),
        (["model.width=8"], "These may be set here"),
        (["encoder.batch_size=0"], "encoder.batch_size=0"),
        (["--include", "a dog"], "cannot be told to include"),
        (["--sub-captions"], "such as swell_shrink, not hf:chat"),
    ],
)
def test_what_it_cannot_do_is_refused(chat, photos, arguments, message):
    result = run_cli("caption", photos[0], "--run", chat[0], *arguments)
    assert result.status == 2 and message in result.err


def test_the_output_of_caption_is_training_data(tiny_run):
    Path("mine").mkdir()
    for image in few_scenes().splits["train"]:
        Path("mine", image.path.name).write_bytes(image.path.read_bytes())
    labelled = run_cli("caption", "mine", "--run", tiny_run, "--json")
    Path("labels.jsonl").write_text(labelled.out)
    keys = ["data=custom", "data.root=mine", "data.captions=labels.jsonl", "encoder=pixels"]
    assert run_cli("train", *keys, "model.width=8", "train.epochs=1", "run_dir=small").status == 0
    words = {word for line in labelled.lines for word in line["caption"].split()}
    assert {"a"} < set(json.loads(Path("small/vocabulary.json").read_text())) <= words
