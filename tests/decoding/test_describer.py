"""How a noun of the bank is described."""

import pytest
import torch

from phicap import Caption
from phicap.inputs.modifier_bank import Mentions, ModifierBank
from phicap.inputs.noun_bank import LOGIT_SCALE, Noun, NounBank
from phicap.inputs.packed import packed, unpacked
from phicap.rerankers.describer import MOST_CHECKS, Describer
from phicap.rerankers.noun_captions import as_caption
from phicap.text.description import Modifier

NOUNS = ["guitar", "banjo", "fountain", "geyser", "library"]
MODIFIERS = [
    Modifier("quality", "red"),
    Modifier("quality", "blue"),
    Modifier("count", "two"),
    Modifier("place", "on a bench"),
    Modifier("handling", "playing"),
    Modifier("medium", "a drawing of"),
]
# In this made-up encoder, each word has an axis. Nouns that are alike share a further one.
AXES = [*NOUNS, "red", "blue", "two", "bench", "playing", "drawing", "music", "water"]
ALIKE = {"guitar": "music", "banjo": "music", "fountain": "water", "geyser": "water"}
OWN = Caption("a man with a stick", -1, "man with stick", (), ())


def embed(texts):
    texts = [text + "".join(f" {y}" for x, y in ALIKE.items() if x in text) for text in texts]
    return torch.tensor([[float(axis in text) for axis in AXES] for text in texts])


def modifier_bank():
    mentions = {"guitar": Mentions(100, [(0, 10), (4, 50)]), "fountain": Mentions(100, [(3, 1)])}
    return ModifierBank(MODIFIERS, embed([x.text for x in MODIFIERS]), mentions, {"library"})


def described(noun, embed_texts=embed, **gains):
    """Describes a photo in which each word has the given gain, in nats."""
    nouns = [Noun(f"a {each}", "thing", 0) for each in NOUNS]
    bank = NounBank(nouns, embed(NOUNS), torch.zeros(len(AXES)))
    photo = torch.tensor([gains.get(axis, 0) / LOGIT_SCALE for axis in AXES])
    return Describer(modifier_bank(), embed_texts).describe(photo, bank, NOUNS.index(noun))


@pytest.mark.parametrize(
    ("noun", "gains", "text"),
    [
        ("banjo", {}, "a banjo"),
        ("banjo", {"red": 0.5}, "a banjo"),
        ("banjo", {"red": 3, "blue": 5, "bench": 4}, "a blue banjo on a bench"),
        ("banjo", {"red": 1.1}, "a red banjo"),
        ("banjo", {"red": 1.1, "two": 5}, "two banjos"),  # The second modifier has a higher bar.
        ("banjo", {"playing": 3}, "a person playing a banjo"),  # As people do with guitars.
        ("geyser", {"playing": 9}, "a geyser"),  # Nobody plays a fountain.
        ("library", {"bench": 9, "red": 3}, "a red library"),
    ],
)
def test_a_noun_takes_the_modifiers_that_the_photo_shows_and_habit_allows(noun, gains, text):
    assert described(noun, **gains).description.text == text


def test_a_modifier_that_only_its_estimate_supports_is_refused_and_explained():
    def blind_to_red(texts):
        return embed([text.replace("red", "") for text in texts])

    caption = as_caption(described("banjo", blind_to_red, red=9, bench=4), -0.1, OWN, False)
    assert (caption.text, caption.sentence) == ("a banjo on a bench", "banjo on bench")
    assert [phrase.text for phrase in caption.phrases] == ["a banjo", "a bench"]
    assert "red" in [each.text for each in caption.candidates if not each.kept]


def test_a_photo_costs_only_a_few_passes_of_the_text_tower():
    asked = []

    def counting(texts):
        asked.extend(texts)
        return embed(texts)

    described("banjo", counting, red=9, two=9, bench=9, playing=9, drawing=9)
    assert len(asked) == MOST_CHECKS


def test_a_noun_alone_is_a_photo_of_it_unless_a_frame_surrounds_it():
    texts = [as_caption(described("banjo"), -0.1, OWN, framed).text for framed in (False, True)]
    assert texts == ["a photo of a banjo", "a banjo"]


def test_a_packed_table_is_within_half_a_level_of_the_original():
    table = torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    table[:, 0] = 3
    level = (table - table.mean(0)).abs().amax(0) / 127
    assert ((unpacked(packed(table)) - table).abs() <= level / 2 + 1e-6).all()


def test_a_modifier_bank_reads_back_as_it_was_written(tmp_path):
    written = modifier_bank()
    written.write(tmp_path)
    read = ModifierBank.read(tmp_path)
    assert (read.modifiers, read.settings) == (written.modifiers, written.settings)
    torch.testing.assert_close(read.shifts_MD, written.shifts_MD, atol=0.005, rtol=0)
    assert read.shares(torch.tensor([1.0, 0.0])).tolist() == pytest.approx([0.1, 0, 0, 0, 0.5, 0])


def test_every_noun_that_the_shipped_modifiers_know_is_in_the_shipped_bank():
    modifiers, nouns = ModifierBank.read(), {noun.bare for noun in NounBank.read().nouns}
    assert {*modifiers.mentions, *modifiers.settings} <= nouns
    assert len(modifiers.modifiers) == len(modifiers.shifts_MD)
