import os
from pathlib import Path

import matplotlib.cbook
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms import v2

from phicap.errors import PhicapError
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.encoders.vgg16 import as_torchvision
from phicap.inputs.weights import HubFile, download, read_weights
from tests.helpers import SHARED, encoder_settings, needs_shared

IMAGE = Image.fromarray(np.random.RandomState(0).randint(0, 256, (60, 90, 3), np.uint8))


def encoder(name, weights=None, trained_with=None):
    settings = encoder_settings(name, weights=weights)
    return load_encoder(settings, torch.device("cpu"), trained_with)


def encode(encoder, *images):
    return encoder.encode([encoder.preprocess(image) for image in images])[0]


@pytest.mark.parametrize(
    ("name", "layers", "file"),
    [
        ("vgg16", ["features.29", "classifier.4"], "w.pth"),  # relu5_3 and relu7
        ("resnet50", ["layer4", "avgpool"], "w.safetensors"),
    ],
)
def test_a_local_file_gives_torchvisions_own_activations(name, layers, file):
    torch.manual_seed(0)
    network, seen = torchvision.models.get_model(name).eval(), []
    (torch.save if file == "w.pth" else save_file)(network.state_dict(), file)
    for layer in layers:
        network.get_submodule(layer).register_forward_hook(lambda *call: seen.append(call[2]))
    preset = torchvision.models.VGG16_Weights.IMAGENET1K_V1.transforms()
    pixels = v2.functional.to_image(IMAGE.resize((224, 224), Image.Resampling.BICUBIC)) / 255
    with torch.no_grad():
        network(v2.functional.normalize(pixels, preset.mean, preset.std)[None])

    ours = encoder(name, file)
    features = encode(ours, IMAGE)
    os.remove(file)  # VGG-16's is half a gigabyte.
    assert features.shape == (1, ours.width)
    torch.testing.assert_close(features, seen[1].flatten(1), rtol=1e-3, atol=1e-4)
    maps = ours.encode([ours.preprocess(IMAGE)])[1]
    assert maps.shape[1:] == ours.map_shape()
    torch.testing.assert_close(maps, seen[0], rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(ours(ours.preprocess(IMAGE)[None]), (features, maps))


@pytest.fixture(scope="module")
def vgg16():
    return encoder("vgg16")


def classes_by_fc8(vgg16, *photos):
    fc8 = as_torchvision(read_weights(vgg16.published_file()))
    logits = encode(vgg16, *photos) @ fc8["classifier.6.weight"].T + fc8["classifier.6.bias"]
    names = torchvision.models.VGG16_Weights.IMAGENET1K_V1.meta["categories"]
    return [[names[at] for at in best] for best in logits.topk(3).indices]


def test_the_downloaded_fc7_names_what_an_admiral_wears(vgg16):
    portrait = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    assert "military uniform" in classes_by_fc8(vgg16, portrait)[0]


@needs_shared
def test_the_downloaded_fc7_names_imagenets_classes(vgg16):
    known = {"n01443537": "goldfish", "n01518878": "ostrich", "n01614925": "bald eagle"}
    found = classes_by_fc8(vgg16, *(SHARED / f"things/{name}.jpg" for name in known))
    assert [best[0] for best in found] == list(known.values())


def test_a_run_from_torchvisions_file_opens_with_timms_and_with_the_download(vgg16):
    stored = vgg16.identity.model_copy(update={"checksum": "397923af"})  # Of vgg16-397923af.pth
    for file in (None, download(vgg16.source, "vgg16")):
        assert encoder("vgg16", file, trained_with=stored).identity == stored
    Path("other.pth").write_text("other")
    with pytest.raises(PhicapError, match="Pass the weights that it was trained with"):
        encoder("vgg16", "other.pth", trained_with=stored)


def test_torchvisions_cached_file_is_taken_before_the_hub_and_checked(monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "torch")
    Path("torch/hub/checkpoints").mkdir(parents=True)
    Path("torch/hub/checkpoints/vgg16-397923af.pth").write_text("cut short")
    with pytest.raises(PhicapError, match=r"vgg16-397923af\.pth is damaged"):
        encoder("vgg16").published_file()


@needs_shared
def test_dinov2_gives_the_published_features():
    stored = np.load(SHARED / "features/flickr8k-dinov2-small.npz")
    paths = [SHARED / "flickr8k/Flicker8k_Dataset" / name for name in stored["names"][:3]]
    expected = torch.from_numpy(stored["features"][:3]).float()
    torch.testing.assert_close(
        encode(encoder("dinov2_small"), *paths), expected, rtol=2e-3, atol=2e-3
    )


@pytest.mark.parametrize("name", ["pixels", pytest.param("dinov2_small", marks=needs_shared)])
def test_a_feature_map_changes_where_the_image_does(name):
    ours, marked = encoder(name), IMAGE.copy()
    marked.paste("red", (68, 0, 90, 15))
    before, after = ours.encode([ours.preprocess(image) for image in (IMAGE, marked)])[1]
    assert before.shape == ours.map_shape()
    side = before.shape[1]
    row, column = divmod(int((after - before).norm(dim=0).argmax()), side)
    assert row <= side / 4 and column >= side * 2 / 3


@pytest.mark.parametrize("name", ["pixels", pytest.param("dinov2_small", marks=needs_shared)])
def test_one_pass_gives_both_the_features_and_the_map(name):
    ours = encoder(name)
    passes = []
    ours.network.register_forward_hook(lambda *_: passes.append(1))
    features, maps = ours.encode([ours.preprocess(IMAGE)])
    assert (features.shape[1], maps.shape[1:], passes) == (ours.width, ours.map_shape(), [1])


def test_the_seeded_encoder_ignores_torchs_seed():
    features = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        features.append(encode(encoder("pixels"), IMAGE))
    assert torch.equal(*features)


@pytest.mark.parametrize("name", ["dinov2_small", "resnet50", "vgg16"])
def test_a_failed_download_names_the_way_round(name, monkeypatch):
    def offline(self):
        raise ConnectionError("no route")

    monkeypatch.setattr(HubFile, "fetch", offline)
    monkeypatch.setenv("TORCH_HOME", "empty")
    with pytest.raises(PhicapError, match=rf"weights of {name}: no route\n.*encoder\.weights=FILE"):
        encode(encoder(name), IMAGE)


@pytest.mark.parametrize("name", ["resnet50", "dinov2_small"])
def test_unusable_weights_are_named(name):
    Path("text.pth").write_text("hello")
    save_file({"other": torch.ones(1)}, "other.safetensors")
    cases = {"gone.pth": "Cannot read", "text.pth": "neither", "other.safetensors": "does not hold"}
    for file, message in cases.items():
        with pytest.raises(PhicapError, match=message):
            _ = encoder(name, file).identity, encoder(name, file).network


def test_a_run_refuses_other_weights_than_it_was_trained_with():
    Path("mine.pth").write_text("mine")
    identity = encoder("resnet50", "mine.pth").identity
    assert encoder("resnet50", Path("mine.pth").rename("moved.pth"), identity).identity == identity
    with pytest.raises(PhicapError, match="Pass the weights that it was trained with"):
        encoder("resnet50", None, identity)
