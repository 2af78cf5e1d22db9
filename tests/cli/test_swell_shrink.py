import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from phicap import Captioner, PhicapError
from phicap.data.scene_regions import scene_regions
from phicap.data.scenes import SIDE
from phicap.runs.folder import RunFolder
from phicap.runs.trained_on import TrainedOn
from tests.helpers import FEW_SCENES, TINY_SWELL, few_scenes, run_cli, write_densecap


def read(path):
    return json.loads(Path(path).read_text())


def stages(run):
    lines = Path(run, "history.jsonl").read_text().splitlines()
    return list(dict.fromkeys(json.loads(line)["stage"] for line in lines))


def every_scene():
    return [image for split in few_scenes().splits.values() for image in split]


def sized(box, side):
    x1, y1, x2, y2 = (side * at for at in box)
    return x1, y1, x2 - x1, y2 - y1


def imported(images):
    return {x.name: [(y.text, sized(y.box, 720)) for y in scene_regions(0, x.name)] for x in images}


@pytest.fixture
def scene():
    Image.open(few_scenes().splits["val"][0].path).resize((300, 200)).save("scene.png")
    return "scene.png"


def test_a_moved_run_captions_photos_as_training_scored_them(swell_run, tmp_path, monkeypatch):
    paths = [image.path for image in few_scenes().splits["val"]]
    monkeypatch.setenv("PHICAP_CACHE", str(tmp_path / "new cache"))
    captions = Captioner.load(shutil.copytree(swell_run, "moved")).caption(paths)
    assert [x.text for x in captions] == [x["caption"] for x in read("moved/captions-val.json")]
    assert len({x.text for x in captions}) > 3
    assert stages("moved") == ["swell", "model"]
    assert read("moved/run.json")["swell"]["detection_map"] > 0
    assert run_cli("eval", "moved", "--json").lines[0]["images"] == 12


def test_json_gives_boxes_in_pixels_confidences_and_sub_captions(swell_run, scene):
    result = run_cli("caption", scene, "gone.png", "--run", swell_run, "--json", "--sub-captions")
    (line,), (captioned,) = result.lines, Captioner.load(swell_run).caption(scene)
    assert result.status == 1 and line["size"] == [300, 200] and len(line["phrases"]) == 6
    boxes = [phrase["box"] for phrase in line["phrases"]]
    assert all(0 <= x1 < x2 <= 300 and 0 <= y1 < y2 <= 200 for x1, y1, x2, y2 in boxes)
    confidences = [phrase["confidence"] for phrase in line["phrases"]]
    assert confidences == sorted(confidences, reverse=True) and 0 < confidences[0] <= 1

    parts, (x1, y1, x2, y2) = line["sub_captions"], boxes[0]
    assert parts[0]["coverage"] == pytest.approx((x2 - x1) * (y2 - y1) / 300 / 200)
    assert [part["regions"] for part in parts] == [1, 2, 3, 4, 5, 6]
    assert parts[-1]["text"] == line["caption"] == captioned.text
    explained = run_cli("caption", scene, "--run", swell_run, "--explain", "--sub-captions").out
    headings = 3
    assert len(explained.splitlines()) == 13 + headings + len(captioned.pieces())
    assert captioned.phrases[0].text in explained
    assert run_cli("caption", "gone.png", "--run", swell_run).status == 2


def test_phrases_can_be_edited_and_summarized_again(swell_run, scene):
    captioner = Captioner.load(swell_run)
    (caption,) = captioner.caption(scene)
    assert captioner.summarize(caption.phrases, caption.size) == caption
    typed = [replace(x, text="A blue square!", confidence=1.0) for x in caption.phrases]
    edited = captioner.summarize(typed)
    assert edited.score == captioner.summarize(["a blue square"] * 6).score != caption.score
    assert captioner.summarize([]).text and captioner.summarize("unheard-of words").text


def test_other_models_say_that_they_have_no_regions(tiny_run, scene):
    result = run_cli("caption", scene, "--run", tiny_run, "--sub-captions")
    assert result.status == 2 and "such as swell_shrink, not phi_lstm" in result.err
    with pytest.raises(PhicapError, match="reads regions"):
        Captioner.load(tiny_run).summarize(["a dog"])
    (line,) = run_cli("caption", scene, "--run", tiny_run, "--json").lines
    assert set(line) == {"image", "caption", "score", "sentence", "phrases", "candidates"}
    assert set(line["candidates"][0]) == {"text", "score", "kept", "used"}


def test_a_reused_swell_gives_the_same_run_and_is_copied_into_it(swell_run, scene):
    earlier = shutil.copytree(swell_run, "earlier, run")
    reuse = [*TINY_SWELL, f"model.swell.reuse={earlier}", "model.swell.width=7"]
    result = run_cli("train", "-m", *reuse, "model.summarizer=mean,conv", "run_dir=sweep")
    assert result.status == 0 and stages("sweep/0") == ["model"], result.err
    shutil.rmtree(earlier)
    for name in ("weights.safetensors", "swell/weights.safetensors"):
        assert Path("sweep/0", name).read_bytes() == (swell_run / name).read_bytes()
    conv = Captioner.load("sweep/1")
    assert conv.caption(scene)[0].text
    with pytest.raises(PhicapError, match="reads boxes"):
        conv.summarize(["a red circle"])


def test_a_reused_swell_with_too_few_proposals_is_refused(swell_run):
    earlier = RunFolder(shutil.copytree(swell_run, Path("earlier")))
    config = earlier.config()
    config["model"]["swell"]["proposals"] = 5
    earlier.write_config(config)
    result = run_cli("train", *TINY_SWELL, "model.swell.reuse=earlier")
    assert result.status == 2 and "gives 5 regions at most" in result.err


def test_a_swell_that_saw_the_validation_photos_is_not_reused(swell_run):
    source = few_scenes().source
    content = read(source)
    content["images"][0]["split"] = "val"
    Path("moved.json").write_text(json.dumps(content))
    data = ["data=flickr8k", "encoder=pixels", "data.captions=moved.json"]
    data += [f"data.images={few_scenes().splits['val'][0].path.parent}"]
    result = run_cli("train", "model=swell_shrink", *data, f"model.swell.reuse={swell_run}")
    assert result.status == 2 and "was trained on 1 of this data set's" in result.err


def test_captions_alone_give_model_labelled_regions(scene):
    assert run_cli("train", *TINY_SWELL, "model.swell.labels=captions", "run_dir=r").status == 0
    assert stages("r") == ["alignment", "swell", "model"]
    assert read("r/run.json")["swell"]["labels"] == "model-labelled"
    assert Captioner.load("r").caption(scene)[0].phrases[0].box


def test_visual_genomes_copies_of_held_out_photos_are_never_trained_on():
    Path("vg/VG_100K").mkdir(parents=True)
    listing, regions = [], []
    for number, image in enumerate(every_scene()):
        shutil.copy(image.path, f"vg/VG_100K/{number}.jpg")
        url = f"https://example.org/VG_100K/{number}.jpg"
        listing.append({"image_id": number, "url": url, "width": SIDE, "height": SIDE})
        secret = "" if image.name.startswith("train") else " leaked"
        boxes = [(x.text + secret, sized(x.box, SIDE)) for x in scene_regions(0, image.name)]
        keys = ("phrase", "x", "y", "width", "height")
        its = [dict(zip(keys, (x, *box), strict=True)) for x, box in [*boxes, ("a", (1, 1, 0, 0))]]
        regions.append({"id": number, "regions": its})
    Path("vg/image_data.json").write_text(json.dumps(listing))
    Path("vg/region_descriptions.json").write_text(json.dumps(regions))
    result = run_cli("train", *TINY_SWELL, "data.regions=vg", "run_dir=r")
    assert result.status == 0 and "84 with no area or word were dropped" in result.err
    words, splits = read("r/swell/vocabulary.json"), few_scenes().splits
    assert "circle" in words and "leaked" not in words
    learned = TrainedOn.read(RunFolder(Path("r/swell")))
    assert not any(learned.has([*splits["val"].paths, *splits["test"].paths]))
    assert any(learned.has([image.path for image in splits["train"]]))


def test_imported_phrases_skip_the_swell(scene):
    phrases = imported(every_scene()) | {"val-00000.png": []}
    write_densecap("results.json", phrases)
    result = run_cli("train", *TINY_SWELL, "data.phrases=results.json", "run_dir=r")
    assert result.status == 0 and stages("r") == ["model"] and not Path("r/swell").exists()
    assert all(line["caption"] for line in read("r/captions-val.json"))
    assert run_cli("eval", "r").status == 0

    result = run_cli("caption", scene, "--run", "r")
    assert result.status == 2 and "data.phrases=FILE" in result.err
    write_densecap("new.json", {scene: [("a red circle", (-9, 0, 369, 240))]})
    (line,) = run_cli("caption", scene, "--run", "r", "--json", "data.phrases=new.json").lines
    assert [(x["box"], x["confidence"]) for x in line["phrases"]] == [([0, 0, 150, 100], 0.5)]


def test_scoring_other_phrases_overwrites_no_result(swell_run):
    run = shutil.copytree(swell_run, "r")
    write_densecap("results.json", imported(every_scene()))
    assert run_cli("eval", run, "--split", "val", "data.phrases=results.json").status == 0
    (new,) = Path("r").glob("captions-val-phrases=*.json")
    assert read(new) != read("r/captions-val.json") == read(swell_run / "captions-val.json")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.phrases=results.json"], "no phrases for 2 of 72 images: train-00000.png, train-0"),
        (["data.phrases=results.json", "model.arrangement=summary_first"], "goes with none of"),
        (["data.phrases=results.json", "search.consensus=2"], "gives only phrases"),
        (["data.phrases=other.json"], "DenseCap writes"),
        (["data.regions=nowhere"], "neither Visual Genome's"),
        (["data.regions=other.json"], "image_data.json must lie beside"),
        (["model.k=500"], "regions at most"),
        (["model.swell.reuse=nowhere"], "nowhere"),
    ],
)
def test_bad_input_is_refused_before_training(overrides, message):
    write_densecap("results.json", imported(every_scene()[2:]))
    Path("other.json").write_text("{}")
    result = run_cli("train", "model=swell_shrink", *FEW_SCENES, *overrides, "run_dir=r")
    assert result.status == 2 and message in result.err and not Path("r").exists()


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.json"])
def test_a_damaged_swell_is_named(swell_run, name):
    Path(shutil.copytree(swell_run, "r"), "swell", name).write_text("[]")
    with pytest.raises(PhicapError, match=f"swell.*{name}"):
        Captioner.load("r")
