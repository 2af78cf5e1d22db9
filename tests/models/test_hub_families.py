"""Each family of hub captioners, as a tiny random model with its real processor class."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers as hf
from PIL import Image

from phicap import Captioner, PhicapError
from phicap.models import hub
from phicap.models.hub_inputs import HubInputs
from tests import tiny_hub

PHOTO = Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 50).convert("RGB")
LARGE = PHOTO.resize((4000, 3000))


def said(folder, photo=PHOTO, **keys):
    search = {f"search.{key}": value for key, value in ({"max_new_tokens": 6} | keys).items()}
    return Captioner.load(folder, search).caption(photo)[0].text


def decoded(processor, ids):
    return " ".join(processor.tokenizer.decode(ids, skip_special_tokens=True).split())


@pytest.mark.parametrize("beams", [1, 2])
@pytest.mark.parametrize(
    ("save", "task"),
    [
        (tiny_hub.save_florence, "<CAPTION>"),
        (tiny_hub.save_paligemma, "caption en"),
        (tiny_hub.save_instructblip, "A short image caption:"),
        (tiny_hub.save_blip_2, None),
        (tiny_hub.save_git, None),
    ],
)
def test_without_a_prompt_a_model_gets_its_captioning_task(save, task, beams):
    model, processor = save("model")
    inputs = processor(images=[PHOTO], text=task and [task], return_tensors="pt")
    inputs.pop("labels", None)
    ids = model.generate(**inputs, max_new_tokens=6, num_beams=beams)[0]
    prompt = inputs["input_ids"].shape[1] if task and not model.config.is_encoder_decoder else 0
    assert said("model", bs=beams) == decoded(processor, ids[prompt:]) != ""


def test_git_goes_on_from_its_prompt():
    model, processor = tiny_hub.save_git("git")
    start = processor.tokenizer.convert_tokens_to_ids(["[CLS]", "a", "photo", "of"])
    pixels = processor(images=PHOTO, return_tensors="pt").pixel_values
    ids = model.generate(input_ids=torch.tensor([start]), pixel_values=pixels, max_new_tokens=6)
    assert said("git", prompt="a photo of") == decoded(processor, ids[0])


def test_a_caption_is_not_cut_at_a_length_that_descriptions_reach(monkeypatch, empty_cache):
    model, _ = tiny_hub.save_chat_captioner("chat")
    model.generation_config.update(min_new_tokens=150, forced_eos_token_id=None)
    model.generation_config.sequence_bias = [[[1], 100.0]]  # It ends as soon as it may.
    model.save_pretrained("chat")
    assert said("chat", max_new_tokens=None) == said("chat", max_new_tokens=200)
    assert said("chat", max_new_tokens=None) != said("chat", max_new_tokens=60)

    monkeypatch.setattr(hub, "MOST_TOKENS", 3)
    endless = "A dog runs. It is", [(5, -1.0), (11, -1.0), (17, -1.0)]
    monkeypatch.setattr(hub, "_written", lambda *_: endless)
    assert said("chat", LARGE, max_new_tokens=None) == "A dog runs."


def test_a_caption_stays_within_the_models_positions():
    model, _ = tiny_hub.save_git("git")
    inputs = {"input_ids": torch.zeros(1, 24)}
    assert hub._room_for_tokens(model.config, inputs) == model.config.max_position_embeddings - 24


@pytest.mark.parametrize("file", ["chat_template.jinja", "generation_config.json", "processor"])
def test_the_cache_follows_every_file_that_decides_a_caption(file, empty_cache):
    model, processor = tiny_hub.save_chat_captioner("chat")
    first = said("chat")
    if file == "processor":
        processor.image_processor.image_mean = [9.0, -9.0, 9.0]
        processor.save_pretrained("chat")
    elif file == "generation_config.json":
        model.generation_config.sequence_bias = [[[50], 100.0]]
        model.generation_config.save_pretrained("chat")
    else:
        Path("chat", file).write_text("<image>a blue square left of")
    assert said("chat") != first


def test_llava_next_stops_tiling(monkeypatch):
    tiny_hub.save_llava_next("next")
    tiles, call = [], HubInputs.__call__

    def counting(*arguments):
        inputs = call(*arguments)
        tiles.append(inputs["pixel_values"].shape[1])
        return inputs

    monkeypatch.setattr(HubInputs, "__call__", counting)
    assert said("next") and said("next", split_images=False)
    assert tiles == [5, 2]  # The whole photo comes first in any case.


class Processor:
    """Hands the photos to a real image processor."""

    chat_template = None

    def __init__(self, images):
        self.image_processor, self.tokenizer = images, SimpleNamespace()

    def __call__(self, images, text, **options):
        return self.image_processor(images, **options)


def pixels(images, split_images):
    files = SimpleNamespace(load=lambda _: Processor(images), require_words=lambda _: None)
    inputs = HubInputs(files, SimpleNamespace(model_type="any"), split_images)
    return inputs([LARGE], None, 2**20)["pixel_values"].numel() / 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Idefics3ImageProcessor", {}),
        ("GotOcr2ImageProcessor", {"crop_to_patches": True}),
        ("Cohere2VisionImageProcessor", {}),
        ("Llama4ImageProcessor", {}),
        ("Qwen2VLImageProcessor", {}),
    ],
)
def test_other_families_stop_tiling(name, options):
    images = getattr(hf, name)(**options)
    assert pixels(images, False) < pixels(images, None) / 3


def test_a_large_photos_tokens_are_limited():
    images = hf.Qwen2VLImageProcessor(size={"shortest_edge": 3136, "longest_edge": 12_845_056})
    assert pixels(images, None) / images.temporal_patch_size <= 1.05 * 2**20


def test_a_tokenizer_without_its_vocabulary_is_refused():
    tiny_hub.save_blip("blip")
    for name in ("tokenizer.json", "vocab.txt"):
        Path("blip", name).unlink(missing_ok=True)
    with pytest.raises(PhicapError, match="lacks its tokenizer's vocabulary"):
        said("blip")


def test_a_config_cannot_name_a_kernel_to_fetch(monkeypatch):
    def fetch(*_, **__):
        pytest.fail("transformers went for a kernel from the hub")

    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", fetch)
    tiny_hub.save_chat_captioner("chat")
    config = json.loads(Path("chat/config.json").read_text())
    for section in (config, config["text_config"]):
        section["attn_implementation"] = "kernels-community/flash-attn"
    Path("chat/config.json").write_text(json.dumps(config))
    assert said("chat", LARGE)
