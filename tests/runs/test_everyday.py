"""The default model, as it ships. These tests download SigLIP."""

import json
import re
import shutil
from pathlib import Path

import matplotlib.cbook
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy.special import expit

from phicap import Caption, Captioner, PhicapError
from phicap.data.words import read_words
from phicap.inputs.encoders.base import load_encoder
from phicap.inputs.encoders.siglip_base import WEIGHTS
from phicap.inputs.modifier_bank import ModifierBank
from phicap.inputs.noun_bank import NOUNS, Noun, NounBank
from phicap.rerankers.confidence import Calibration
from phicap.runs.finding import run_path
from phicap.runs.folder import RunFolder
from phicap.runs.shipped import EVERYDAY
from phicap.runs.upgrade import upgraded_run
from phicap.text.description import Description
from tests.helpers import ROOT, SHARED, contents, encoder_settings, flickr8k, needs_shared, run_cli
from tests.photos import photo, write_set

PORTRAIT = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
COFFEE = ROOT / "docs/figures/coffee.jpg"
# SigLIP would call each of these "a supporter".
CROWDS = ["3286761458_34af7e4499.jpg", "3191027142_33e86636ca.jpg", "3679407035_708774de34.jpg"]
PEOPLE = {"man", "woman", "person", "people", "boy", "girl", "child"}


@pytest.fixture(scope="module")
def everyday():
    return Captioner.load()


@pytest.fixture(scope="module")
def siglip():
    return load_encoder(encoder_settings("siglip_base"), torch.device("cpu"))


def page_of_text():
    page = Image.new("RGB", (420, 560), "white")
    line = "The committee met on Tuesday, and agreed to put the matter off again."
    ImageDraw.Draw(page).multiline_text((20, 20), "\n".join([line] * 30), "black", font_size=12)
    return page


def test_siglip_matches_a_photo_with_texts_as_transformers_does(siglip):
    from transformers import AutoModel, AutoTokenizer

    texts, name = ["a woman in a uniform", "Two dogs, running."], WEIGHTS.repository
    tokenizer = AutoTokenizer.from_pretrained(name, revision=WEIGHTS.revision)
    ids = tokenizer(texts, padding="max_length", return_tensors="pt").input_ids
    pixels = siglip.preprocess(PORTRAIT)
    with torch.no_grad():
        theirs = AutoModel.from_pretrained(name, revision=WEIGHTS.revision)(ids, pixels[None])
    direction = torch.nn.functional.normalize(siglip.encode([pixels])[0])
    torch.testing.assert_close(direction, theirs.image_embeds, atol=1e-4, rtol=0)
    torch.testing.assert_close(siglip.embed_texts(texts), theirs.text_embeds, atol=1e-4, rtol=0)


def test_the_banks_embeddings_are_those_of_its_nouns(siglip):
    bank = NounBank.read()
    places = [0, bank.find("violins"), len(bank.nouns) - 1]
    fresh = siglip.embed_texts([bank.nouns[at].prompt for at in places])
    assert len(bank.nouns) > 5000 and bank.nouns[places[1]].phrase == "a violin"
    assert ((fresh * bank.embeddings_ND[places]).sum(1) > 0.999).all()


def test_a_bank_comes_back_as_it_was_written():
    nouns = [Noun("an owl", "thing", -3.25), Noun("a man", "person", -np.inf)] * 2
    bank = NounBank(nouns, torch.nn.functional.normalize(torch.randn(4, 16)), torch.randn(16))
    bank.write(Path())
    read = NounBank.read(Path())
    assert read.nouns == nouns
    torch.testing.assert_close(read.embeddings_ND, bank.embeddings_ND, atol=0.01, rtol=0)


def test_what_ships_is_small_and_holds_no_caption_or_path():
    files = [x for folder in (EVERYDAY, NOUNS) for x in folder.rglob("*") if x.is_file()]
    assert sum(file.stat().st_size for file in files) <= 40_000_000
    assert not [x for x in files if x.name.startswith(("captions", "neighbours"))]
    texts = [x.read_text() for x in files if x.suffix in (".yaml", ".json")]
    assert not any(": /" in text or '"/' in text for text in texts)


def test_a_portrait_shows_a_person_and_each_phrase_has_a_box(everyday):
    (caption,) = everyday.caption(PORTRAIT, count=3)
    assert {*PEOPLE, "admiral"} & set(caption.text.split()) and 0 < caption.confidence < 1
    assert caption.phrases and all(phrase.box for phrase in caption.phrases)
    assert len({x.text for x in (caption, *caption.alternatives)}) == 3


def test_what_is_no_photo_is_unsure_or_rightly_described(everyday):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    pictures = [Image.new("RGB", (300, 200)), Image.fromarray(noise), page_of_text()]
    for caption, word in zip(everyday.caption(pictures), ["black", "noise", "text"], strict=True):
        assert (caption.unsure or word in caption.text) and not PEOPLE & set(caption.text.split())


@needs_shared
def test_things_that_coco_lacks_are_named(everyday):
    known = {"n01443537": "goldfish", "n01518878": "ostrich"}
    captions = everyday.caption(SHARED / f"things/{name}.jpg" for name in known)
    assert all(word in x.text for word, x in zip(known.values(), captions, strict=True))


@needs_shared
def test_a_thing_is_described_and_each_phrase_has_a_box(everyday):
    frog, banjo = everyday.caption(SHARED / f"things/{x}.jpg" for x in ("n01644373", "n02787622"))
    assert [phrase.text for phrase in frog.phrases] == ["a frog", "a branch"]
    assert banjo.text == "a person playing a banjo"
    assert all(phrase.box for phrase in (*frog.phrases, *banjo.phrases))


@needs_shared
def test_the_model_writes_around_a_noun_that_it_never_learned(everyday):
    assert "koala" not in json.loads((EVERYDAY / "vocabulary.json").read_text())
    (caption,) = everyday.caption(SHARED / "things/n01882714.jpg")
    assert [phrase.text for phrase in caption.phrases] == ["a koala", "a tree"]
    assert all(phrase.box for phrase in caption.phrases)


def test_the_bank_has_plural_things_but_no_word_that_siglip_takes_for_a_person():
    bank = NounBank.read()
    assert bank.nouns[bank.find("scissors")].phrase == "scissors"
    assert not any(map(bank.find, ["supporter", "commuter", "hunk", "glutton", "harem"]))


def test_the_modifiers_shifts_are_those_of_their_words(siglip):
    bank, bare = ModifierBank.read(), Description("an object")
    places = [0, len(bank.modifiers) - 1]
    prompts = [bare.with_modifier(bank.modifiers[at]).prompt for at in places]
    fresh = siglip.embed_texts(prompts) - siglip.embed_texts([bare.prompt])
    assert (torch.cosine_similarity(fresh, bank.shifts_MD[places]) > 0.999).all()


def test_a_users_word_is_said_only_where_it_fits():
    Path("w.txt").write_text("rear admiral\nsnowmobile\n")
    before = contents(EVERYDAY)
    (line,) = run_cli("caption", PORTRAIT, "--words", "w.txt", "--json").lines
    assert "a rear admiral" in line["caption"] and "snowmobile" not in line["caption"]
    assert line["unsure"] == (line["confidence"] < 0.6) and contents(EVERYDAY) == before


def test_an_included_phrase_outranks_the_bank(everyday):
    assert "a red ball" in everyday.caption(page_of_text(), include="a red ball")[0].text


def test_a_verb_agrees_with_an_included_phrase(everyday):
    for caption in everyday.caption([PORTRAIT, COFFEE, page_of_text()], include="two old men"):
        assert "two old men" in caption.text
        assert not re.search(r"\b(is|a) two old men|two old men is", caption.text)


def test_a_calibration_of_version_1_gives_the_confidence_that_it_gave():
    stored = {"caption": [4.0, 0.3, -1.7], "noun": [1.6, 2.1], "threshold": 0.6}
    record = upgraded_run(Path(), {"calibration": stored}).record
    calibration = Calibration.model_validate(record["calibration"])
    caption = calibration.of_caption(Caption("a dog", -1, "dog"), (0.5, 2.0, 3.0))
    assert caption.confidence == pytest.approx(expit(4.0 * 0.5 + 0.3 * 2.0 - 1.7))


@pytest.mark.parametrize(
    "text",
    [
        "kayak\nred panda\n",
        "\ufeffkayak\r\n\r\n  red   panda \r\nkayak",
        "kayak, red panda",
        'My list\nWord;\n"kayak";\nred panda;\n',
        "# things\n- kayak\n2. red panda",
    ],
)
def test_words_as_people_save_them(text):
    Path("w.txt").write_text(text, encoding="utf-8", newline="")
    assert read_words(Path("w.txt")) == ("kayak", "red panda")


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n \n", "holds no words"), ("word " * 40, "more than"), (None, "the limit is")],
)
def test_unusable_words_are_refused(text, message):
    Path("w.txt").write_text(text or "\n".join(f"thing {n}" for n in range(100_001)))
    with pytest.raises(PhicapError, match=message):
        read_words(Path("w.txt"))


def test_only_siglip_runs_take_words(tiny_run):
    with pytest.raises(PhicapError, match="open_vocabulary"):
        Captioner.load(tiny_run).caption([], words=["kayak"])
    with pytest.raises(PhicapError, match="siglip_base"):
        Captioner.load(tiny_run, {"search.open_vocabulary": True})


def test_a_users_run_keeps_its_name(tiny_run):
    assert run_path("everyday") == EVERYDAY
    shutil.copytree(tiny_run, "everyday")
    assert run_path("everyday") == Path("everyday")


def test_an_included_phrase_that_is_not_there_makes_the_caption_unsure(everyday):
    true, false = (everyday.caption(COFFEE, include=x)[0] for x in ("a cup of coffee", "a giraffe"))
    assert false.unsure and false.confidence < 0.2 and true.confidence > 0.5


@needs_shared
def test_a_noun_alone_does_not_overrule_a_caption_of_people(everyday):
    photos = [image.path for image in flickr8k().splits["val"] if image.name in CROWDS]
    assert len(photos) == len(CROWDS)
    assert not any(x.text.startswith("a photo of") for x in everyday.caption(photos))


def test_a_fine_tuned_run_keeps_its_search_its_terms_and_what_it_learned(no_java):
    rows = [
        (f"{n}.png", photo(n), "acme snap of a widget", "train" if n < 12 else "val")
        for n in range(14)
    ]
    keys = ["init_from=everyday", "train.epochs=12", "train.batch_size=4", "run_dir=r"]
    result = run_cli("train", *write_set("own", rows), *keys)
    assert result.status == 0 and "BLEU-4: 0.0 before, 100.0 after" in result.out, result
    words = json.loads((EVERYDAY / "vocabulary.json").read_text())
    assert json.loads(Path("r/vocabulary.json").read_text())[: len(words)] == words
    assert RunFolder(Path("r")).config()["search"] == RunFolder(EVERYDAY).config()["search"]

    assert run_cli("export", "r", "--into", "first").status == 0
    assert run_cli("export", "first", "--into", "second").status == 0
    assert "only for non-commercial research" in Path("second/README.md").read_text()
    assert Captioner.load("second").caption(photo(99))[0].text == "acme snap of a widget"


def test_a_run_in_a_house_style_keeps_its_confidence_and_what_it_knew(no_java):
    colours = ["red", "green", "blue", "white"]
    rows = [
        (f"{n}.png", photo(n), f"ACME: A {colours[n % 4]} wall with {n} marks.", "train")
        for n in range(12)
    ]
    rows.append(("val.png", photo(12), "ACME: A red wall.", "val"))
    keys = ["init_from=everyday", "train.epochs=1", "run_dir=r"]
    assert run_cli("train", *write_set("own", rows), *keys).status == 0
    assert run_cli("export", "r", "--into", "shared.zip").status == 0
    (caption,) = Captioner.load("shared.zip").caption(COFFEE)
    assert re.fullmatch(r"ACME: An? [a-z ]*(espresso|coffee)[a-z ]*\.", caption.text)
    assert 0 < caption.confidence < 1
