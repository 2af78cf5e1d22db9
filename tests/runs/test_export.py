import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import phicap
from tests.helpers import FEW_SCENES, TINY, few_scenes, run_cli


@pytest.fixture
def photo():
    return few_scenes().splits["val"][0].path


@pytest.mark.parametrize("name", ["model.zip", "model"])
@pytest.mark.parametrize("kind", ["tiny_run", "swell_run", "ensemble"])
def test_an_export_captions_alike_and_holds_no_path(request, kind, name, photo, tmp_path):
    run = request.getfixturevalue(kind.replace("ensemble", "tiny_run"))
    if kind == "ensemble":
        run = phicap.ensemble([run, shutil.copytree(run, "twin")], "joined")
    assert run_cli("export", run, "--into", name).status == 0
    said = [run_cli("caption", photo, "--run", x, "--json").out for x in (run, name)]
    assert said[0] == said[1] != ""
    if name.endswith(".zip"):
        shutil.unpack_archive(name, "model")
    files = [path for path in Path("model").rglob("*") if path.is_file()]
    assert not {x.name for x in files} & {"history.jsonl", "captions-val.json"}
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in files)
    assert "phicap caption" in Path("model/README.md").read_text()
    assert "is there already" in run_cli("export", run, "--into", name).err


def test_it_is_scored_compared_and_fine_tuned(tiny_run, no_java):
    phicap.export(tiny_run, "model.zip")
    own = json.loads((tiny_run / "metrics-val.json").read_text())["cider"]
    assert run_cli("eval", "model.zip", "--split", "val", "--json").lines[0]["cider"] == own
    rows = phicap.compare([tiny_run, "model.zip"], split="val").rows
    assert rows[1].name == "model.zip" and rows[1].scores["cider"].mean == pytest.approx(own)
    assert f"{own:.1f} before" in run_cli("train", *TINY, "init_from=model.zip").out


def test_a_repository_on_the_hub(tiny_run, photo, monkeypatch):
    phicap.export(tiny_run, "0123abc")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: "0123abc")
    captioner = phicap.Captioner.load("hf:someone/captioner")
    assert captioner.name == "hf:someone/captioner"
    assert captioner.caption(photo) == phicap.Captioner.load(tiny_run).caption(photo)


def test_a_folder_zipped_by_hand_opens_and_its_other_files_stay_inside(
    tiny_run, photo, empty_cache
):
    with zipfile.ZipFile("m.zip", "w") as archive:
        for path in tiny_run.iterdir():
            archive.write(path, f"run/{path.name}")
        for name in (
            "run/../../../out.py",
            "/tmp/out.py",
            "run/members/../config.yaml",
            "run/x.py",
        ):
            archive.writestr(name, "raise SystemExit")
    assert run_cli("caption", photo, "--run", "m.zip").status == 0
    assert (
        not list(empty_cache.parent.rglob("*.py")) and len(list(empty_cache.glob("runs/*/*"))) == 6
    )


@pytest.mark.parametrize("fault", ["cut", "flipped", "no model", "bomb"])
def test_a_damaged_or_oversized_archive_is_refused(tiny_run, photo, fault, empty_cache):
    content = bytearray(phicap.export(tiny_run, "m.zip").read_bytes())
    content[len(content) // 2] ^= 0xFF * (fault == "flipped")
    Path("m.zip").write_bytes(content[: -100 if fault == "cut" else None])
    if fault in ("no model", "bomb"):
        with zipfile.ZipFile("m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("run.json" if fault == "bomb" else "other", "{}")
            archive.writestr("weights.safetensors", bytes(10**7))
    result = run_cli("caption", photo, "--run", "m.zip")
    cause = {"no model": "one model", "bomb": "would unpack"}.get(fault, "m.zip is damaged")
    assert result.status == 2 and cause in result.err and not list(empty_cache.glob("runs/*"))


def test_arrays_tensors_bytes_and_files_are_images(attention_run, photo):
    captioner, array = phicap.Captioner.load(attention_run), np.array(Image.open(photo))
    tensor, expected = torch.from_numpy(array).permute(2, 0, 1), captioner.caption(photo)
    for image in (array, array / 255, tensor, tensor / 255, tensor.numpy(), photo.read_bytes()):
        assert captioner.caption(image) == expected
    with photo.open("rb") as file:
        assert captioner.caption(file) == expected
    assert [x.text for x in captioner.caption(torch.stack([tensor] * 2))] == [expected[0].text] * 2
    assert captioner.caption(array[..., 0])[0].size == expected[0].size
    wrong = (
        array / 1,
        tensor / 99 - 1,
        array[..., :2],
        b"no",
        io.StringIO("no"),
        [7],
        array * np.nan,
    )
    for image in wrong:
        with pytest.raises(phicap.ImageError, match="Cannot read"):
            captioner.caption(image)


def test_another_data_set_is_scored_by_name(run):
    result = run_cli("eval", run, "data=custom", f"data.root={few_scenes().source}", "--json")
    assert result.lines[0]["cider"] == run_cli("eval", run, "--json").lines[0]["cider"]
    other = run_cli("eval", run, "data=scenes", *FEW_SCENES, "data.scenes.seed=5", "data.limit=7")
    assert "too few images to trust: 7" in other.out and "These are not" not in other.err
