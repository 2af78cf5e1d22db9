"""`encoder=hub`, on small seeded models of each family, saved as the hub has them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from phicap import Captioner
from phicap.errors import PhicapError
from phicap.inputs.encoders.base import load_encoder
from tests.helpers import TINY, encoder_settings, needs_shared, run_cli

IMAGE = Image.fromarray(np.random.RandomState(0).randint(0, 256, (32, 32, 3), np.uint8))
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}
TOWERS = {"text_config": SIZES, "vision_config": VISION}


def hub(name="toy", weights=None, trained_with=None):
    settings = encoder_settings(name, weights=weights, hub=True)
    return load_encoder(settings, torch.device("cpu"), trained_with)


def image_features(model, pixels):
    output = model.get_image_features(pixel_values=pixels)
    return getattr(output, "pooler_output", output)


def family(name):
    """A model, its processor, its own way to the features, and its feature map's shape."""
    if name == "clip":
        model = hf.CLIPModel(hf.CLIPConfig(**TOWERS, projection_dim=6))
        processor = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE)
        return model, processor, image_features, (8, 4, 4)
    if name == "siglip":
        model = hf.SiglipModel(hf.SiglipConfig(**TOWERS))
        return model, hf.SiglipImageProcessor(size=SQUARE), image_features, (8, 4, 4)
    processor = hf.ViTImageProcessor(size=SQUARE, image_mean=[0.1, 0.2, 0.3])
    if name == "vit":  # A classifier, whose file has no pooler.
        model = hf.ViTForImageClassification(hf.ViTConfig(**VISION))
        return model, processor, lambda x, y: x.vit(y).last_hidden_state[:, 0], (8, 4, 4)
    model = hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 12], depths=[1, 1]))
    return model, processor, lambda x, y: x(y).pooler_output.flatten(1), (12, 4, 4)


def save(name, seed=0):
    torch.manual_seed(seed)
    model, processor, features, shape = family(name)
    model.save_pretrained("model")
    processor.save_pretrained("model")
    with torch.no_grad():
        return features(model.eval(), processor(IMAGE, return_tensors="pt").pixel_values), shape


@pytest.mark.parametrize("name", ["clip", "siglip", "vit", "resnet"])
def test_features_are_the_models_own(name):
    expected, shape = save(name)
    encoder = hub(weights=Path("model"))
    pixels = [encoder.preprocess(IMAGE)]
    torch.testing.assert_close(encoder.encode(pixels)[0], expected, rtol=1e-3, atol=1e-4)
    assert encoder.width == expected.shape[1]
    assert encoder.encode(pixels)[1].shape[1:] == encoder.map_shape() == shape
    torch.testing.assert_close(encoder(pixels[0][None]), encoder.encode(pixels))


def test_a_run_captions_only_with_the_weights_that_it_was_trained_on():
    save("clip")
    chosen = ["encoder=hub", "encoder.name=me/clip", "encoder.weights=model", "train.epochs=1"]
    assert run_cli("train", *TINY, *chosen, "run_dir=r").status == 0
    (first,) = Captioner.load("r").caption(IMAGE)
    shutil.move("model", "moved")
    assert Captioner.load("r", {"encoder.weights": "moved"}).caption(IMAGE) == [first]
    save("clip", seed=1)
    with pytest.raises(PhicapError, match="Pass the weights that it was trained with"):
        Captioner.load("r")


def test_what_is_no_vision_model_is_named():
    hf.BertModel(hf.BertConfig(**SIZES, vocab_size=9)).save_pretrained("text")
    with pytest.raises(PhicapError, match="Cannot use text as a vision model"):
        hub("text")
    with pytest.raises(PhicapError, match="not a model's folder"):
        hub(weights=Path("gone"))
    with pytest.raises(PhicapError, match=r"(?s)Cannot download.*encoder\.weights=FOLDER"):
        hub("not/a/name")


@needs_shared
def test_a_real_model_by_name_then_needs_no_network(monkeypatch):
    encoder = hub("facebook/dinov2-small")
    own = load_encoder(encoder_settings("dinov2_small"), torch.device("cpu"))
    assert encoder.preprocessing == own.preprocessing and len(encoder.identity.revision) == 40
    pixels = [own.preprocess(IMAGE)]
    torch.testing.assert_close(encoder.encode(pixels)[0], own.encode(pixels)[0][:, :384])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert hub("facebook/dinov2-small", trained_with=encoder.identity).width == 384
