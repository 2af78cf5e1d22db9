import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from phicap import Captioner, ImageError, PhicapError
from phicap.inference.trained import TrainedRun
from phicap.runs.folder import FORMAT_VERSION
from tests.helpers import few_scenes

STORED = Path(__file__).with_name("stored")


def test_a_caption_is_the_same_alone_in_a_batch_from_its_file_and_from_stored_features(tiny_run):
    captioner, paths = Captioner.load(tiny_run), [i.path for i in few_scenes().splits["val"]]
    from_store = [r["caption"] for r in json.loads((tiny_run / "captions-val.json").read_text())]
    assert len(set(from_store)) > 3
    assert [result.text for result in captioner.caption(paths * 2)] == from_store * 2
    assert [captioner.caption(str(path))[0].text for path in paths] == from_store
    assert [result.text for result in captioner.caption(map(Image.open, paths))] == from_store


def test_a_moved_run_captions_without_its_cache_and_unpickles_nothing(run, monkeypatch, tmp_path):
    image = shutil.copy(few_scenes().splits["test"][0].path, "scene.png")
    expected = Captioner.load(run).caption([image])
    monkeypatch.setenv("PHICAP_CACHE", str(tmp_path / "new cache"))
    for module, name in [
        (pickle, "load"),
        (pickle, "loads"),
        (pickle, "Unpickler"),
        (torch, "load"),
    ]:
        monkeypatch.delattr(module, name)
    assert Captioner.load(run.rename("elsewhere")).caption([image]) == expected


@pytest.mark.parametrize(
    ("version", "model"), [(1, "flat"), (1, "phi_lstm"), (1, "swell_shrink"), (2, "phi_lstm")]
)
def test_runs_stored_in_each_format_version_caption_as_they_did(version, model):
    folder = STORED / f"v{version}"
    expected = json.loads((folder / "expected.json").read_text())[model]
    (result,) = Captioner.load(folder / model).caption([folder / "scene.png"])
    assert (result.text, result.score) == (
        expected["caption"],
        pytest.approx(expected["score"], abs=1e-3),
    )


def test_an_unreadable_image_raises_or_is_streamed_in_its_place(tiny_run):
    captioner, images = Captioner.load(tiny_run), ["gone.jpg", Image.new("RGB", (9, 9))]
    error, caption = captioner.stream(images)
    assert isinstance(error, ImageError) and caption.text
    with pytest.raises(ImageError, match=r"gone\.jpg"):
        captioner.caption(images)
    assert captioner.caption([]) == []


def test_search_can_be_overridden(tiny_run):
    (result,) = Captioner.load(tiny_run, {"search.bp": 2}).caption([Image.new("RGB", (9, 9))])
    assert len(result.candidates) == 2


@pytest.mark.parametrize(
    "name", ["run.json", "config.yaml", "vocabulary.json", "weights.safetensors"]
)
@pytest.mark.parametrize("content", [None, b"", b"[]", b"{]"])
def test_a_damaged_file_is_named(run, name, content):
    (run / name).unlink()
    if content is not None:
        (run / name).write_bytes(content)
    with pytest.raises(PhicapError, match=name):
        Captioner.load(run)


def test_a_run_from_a_later_release_asks_for_an_upgrade(run):
    (run / "run.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(PhicapError, match="Upgrade phicap"):
        Captioner.load(run)


def test_a_run_may_be_pointed_at_its_own_data(tiny_run):
    own = TrainedRun.load(tiny_run, {}).data
    keys = {"data.name": own.name, "data.root": own.root}
    assert TrainedRun.load(tiny_run, keys, tuple(keys)).data.version == own.version
