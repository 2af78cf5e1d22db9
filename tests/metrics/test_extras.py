import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocoevalcap.bleu.bleu import Bleu

import phicap
from tests.helpers import few_scenes, run_cli
from tests.tiny_hub import save_clip

REFERENCES = {
    "a": ["a dog runs on the grass", "a brown dog runs on grass", "the dog is running"],
    "b": ["a cat sits on a red mat", "a cat on a mat", "a small cat sits on a mat"],
    "c": ["two men ride red bikes", "two men ride on a road", "men on bikes"],
}
RESULTS = {name: texts[0] for name, texts in REFERENCES.items()}


def leaving_out(references, turn):
    held = {x: y[turn % len(y)] for x, y in references.items()}
    others = {x: [text for text in y if text != held[x]] for x, y in references.items()}
    return phicap.score(held, others, meteor=False)


def test_the_human_row_is_each_reference_against_the_others():
    human = phicap.score(RESULTS, REFERENCES, meteor=False, human=True)["human"]
    for name in ("cider", "rouge_l"):
        turns = [leaving_out(REFERENCES, turn)[name] for turn in range(3)]
        assert human[name] == pytest.approx(np.mean(turns))
    uneven = REFERENCES | {"c": REFERENCES["c"][:2]}
    found = phicap.score(RESULTS, uneven, meteor=False, human=True)["human"]["rouge_l"]
    assert found == pytest.approx(np.mean([leaving_out(uneven, x)["rouge_l"] for x in range(6)]))
    with pytest.raises(phicap.PhicapError, match="1 have fewer"):
        phicap.score(RESULTS, REFERENCES | {"c": ["men"]}, meteor=False, human=True)


def test_the_human_row_is_printed_and_compared(run):
    assert "human" in run_cli("eval", run, "--human").out
    rows = run_cli("compare", run, "--human", "--json").lines[0]["rows"]
    assert rows[1]["name"] == "human" and rows[1]["scores"]["cider"]["interval"]


def test_diversity_is_pycocoevalcaps_bleu_among_an_images_captions():
    results = [
        {"image_id": x, "caption": y[0], "alternatives": y[1:]} for x, y in REFERENCES.items()
    ]
    scores = phicap.score(results, REFERENCES, meteor=False)
    each = [(texts, text) for texts in REFERENCES.values() for text in texts]
    others = {at: [x for x in texts if x != text] for at, (texts, text) in enumerate(each)}
    bleu, _ = Bleu(4).compute_score(others, {at: [x[1]] for at, x in enumerate(each)}, verbose=0)
    assert scores["mbleu"] == pytest.approx(100 * bleu[3])
    assert scores["distinct_1"] == pytest.approx(100 * np.mean([9 / 16, 7 / 19, 8 / 14]))
    assert "mbleu" not in phicap.score(RESULTS, REFERENCES, meteor=False)


def test_eval_and_the_scored_output_of_caption_agree_on_diversity(run):
    (own,) = run_cli("eval", run, "--count", 3, "--json").lines
    photos = [image.path for image in few_scenes().splits["test"]]
    Path("r.json").write_text(run_cli("caption", *photos, "--run", run, "--count", 3, "--json").out)
    (scored,) = run_cli("score", "r.json", "--references", few_scenes().source, "--json").lines
    assert 0 < own["distinct_2"] == scored["distinct_2"] and own["mbleu"] == scored["mbleu"]
    assert "Div-2" in run_cli("compare", run).out


def test_clipscore_is_the_published_formula():
    model, processor = save_clip("clip")
    Path("photos").mkdir()
    rng, expected = np.random.default_rng(0), []
    for name, texts in REFERENCES.items():
        image = Image.fromarray(rng.integers(0, 255, (20, 40, 3), np.uint8))
        image.save(f"photos/{name}.png")
        prompts = [f"A photo depicts {x}" for x in (texts[0] + " today", *texts)]
        with torch.no_grad():
            found = model(
                **processor(text=prompts, images=image, padding=True, return_tensors="pt")
            )
        caption, references = found.text_embeds[0], found.text_embeds[1:]
        score, closest = 2.5 * max(found.image_embeds[0] @ caption, 0), max(references @ caption)
        expected.append((score, 2 * score * closest / (score + closest)))
    results = {name: text + " today" for name, text in RESULTS.items()}
    scores = phicap.score(results, REFERENCES, meteor=False, images="photos", image_model="clip")
    both = scores["image_score"], scores["ref_image_score"]
    assert (
        both == pytest.approx(100 * np.array(expected, float).mean(0), abs=1e-3) and min(both) > 0
    )
    assert "|clipscore:clip-" in scores["signature"]


def test_photos_that_are_missing_are_named_before_any_download():
    with pytest.raises(phicap.PhicapError, match=r"3 of the 3 photos are not here.*--images"):
        phicap.score(RESULTS, REFERENCES, image_score=True)


def test_the_usual_scores_load_no_model():
    Path("r.json").write_text(json.dumps(RESULTS))
    Path("c.json").write_text(json.dumps(REFERENCES))
    call = "['score', 'r.json', '--references', 'c.json', '--human', '--no-meteor']"
    code = f"from phicap.cli.main import main; assert main({call}) == 0"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['torch'] = None; {code}"], check=True
    )
