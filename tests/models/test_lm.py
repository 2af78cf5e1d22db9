import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from phicap import testing
from phicap.chunking.pair import Pair
from phicap.decoding.beam import Hypothesis
from phicap.decoding.no_repeat import NoRepeatSearch
from phicap.decoding.word_search import WordSearch
from phicap.models.lm.prefix import Prefix
from phicap.models.lm.pretrained import PretrainedModel
from phicap.text.vocabulary import END
from tests.helpers import FEW_SCENES, few_scenes, random_images, run_cli, tiny_model
from tests.tiny_hub import save_lm

SMALL = ["model.width=8", "model.attention_heads=2", "model.prefix_length=2", "model.lora_rank=2"]
PAIRS = [
    Pair((("a", "red", "circle"), ("above",), ("a", "square")), "A red circle above a square."),
    Pair((("a", "triangle"),), "A triangle <end>, É!"),
    Pair((("blue",),), "blue"),
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("lms")
    for kind in ("gpt2", "llama"):
        save_lm(root / kind, kind)
    return root


@pytest.mark.parametrize("check", testing.MODEL_CHECKS)
@pytest.mark.parametrize("keys", [{"model.phrases": True}, {"model.tuning": "whole"}])
def test_the_contract(folders, check, keys, monkeypatch):
    monkeypatch.setattr("phicap.models.lm.phrases.PHRASE_TOKENS", 12)  # The tiny tokenizer spells.
    small = {"model.width": 8, "model.attention_heads": 2, "model.max_length": 6}
    check({"model": "lm", "model.lm": folders / "llama", **small, **keys})


@torch.no_grad()
def test_the_contracts_models_do_not_turn_rounding_into_a_gap(folders, monkeypatch):
    monkeypatch.setattr("phicap.models.lm.phrases.PHRASE_TOKENS", 12)
    keys = {"model.width": 8, "model.attention_heads": 2, "model.max_length": 6}
    keys |= {"model": "lm", "model.lm": folders / "llama", "model.phrases": True}
    for seed in testing.SEEDS:
        model, search = testing.steady_model(testing.show_config(keys), seed)
        images = random_images(model, 7)
        exact = [caption.score for caption in model.caption(images, search)]
        for _ in range(5):
            for weights in model.parameters():  # Each moves by its last bit at most.
                weights *= 1 + 2**-23 * torch.randint(-1, 2, weights.shape)
            rounded = [caption.score for caption in model.caption(images, search)]
            assert rounded == pytest.approx(exact, abs=1e-5)


def test_the_contract_notices_a_score_that_depends_on_the_batch(folders, monkeypatch):
    forward = Prefix.forward
    monkeypatch.setattr(Prefix, "forward", lambda x, y, z: forward(x, y + y.mean(0) / 10, z))
    with pytest.raises(AssertionError, match="batch"):
        testing.a_caption_is_the_same_alone_and_in_a_batch(
            {"model": "lm", "model.lm": folders / "llama", "model.max_length": 6}
        )


def prepared(folder, *overrides):
    model, search = tiny_model("model=lm", f"model.lm={folder}", *SMALL, *overrides)
    examples = list(map(model.example, PAIRS))
    model.prepare(examples)
    return model, search, examples


def searching(model, seen, guard):
    """A search of two images that offers every subword, and its first state."""
    primed = model._prime(seen, [0, 1])
    words = WordSearch(primed.decoder, 10**6, (1, model.settings.max_length))
    guarded = NoRepeatSearch(words, model.subwords, 0, guard)
    return guarded, guarded.begin(primed.start)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("phrases", ["true", "false"])
@torch.no_grad()
def test_packed_captions_have_the_loss_of_transformers(folders, kind, phrases):
    model, _, examples = prepared(
        folders / kind, f"model.phrases={phrases}", "model.attention=false"
    )
    images, plain = random_images(model, 2)[[0, 1, 0]], 0
    prompt = model._see(images, images.index.tolist()).prompt
    end = model.subwords.end_token
    for image, (ids, _) in zip(images.index.tolist(), examples, strict=True):
        vectors, mask = prompt.vectors_UME[[image]], prompt.is_real_UM[[image]]
        tokens = torch.tensor([[end, *ids, end]])
        labels = torch.cat([torch.full_like(mask, -100, dtype=torch.long), tokens], 1)
        labels[0, mask.shape[1]] = -100
        loss = model.lm(
            inputs_embeds=torch.cat([vectors, model.lm.get_input_embeddings()(tokens)], 1),
            attention_mask=torch.cat([mask, tokens >= 0], 1),
            labels=labels,
        ).loss
        plain += float(loss) * (len(ids) + 1) * 1.442695
    assert float(model(images, examples).parts["words"]) == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("key", ["model.phrases=true", "model.attention=false"])
@torch.no_grad()
def test_search_gives_each_caption_its_training_loss(folders, kind, key):
    model, _, examples = prepared(folders / kind, key)
    images = random_images(model, 2)[[0, 1, 0]]
    seen = model._see(images, images.index.tolist())
    stepwise = 0
    for image, (ids, _) in zip(images.index.tolist(), examples, strict=True):
        words, state = searching(model, seen, guard=False)
        row = image
        for step, choice in enumerate([*model.subwords.ids_of(ids), END]):
            choices = words.choices(state, step)
            stepwise -= float(choices.log_probs[row, choices.ids[row] == choice])
            state = choice and words.advance(state, torch.tensor([row]), torch.tensor([choice]))
            row = 0
    assert float(model(images, examples).parts["words"]) == pytest.approx(stepwise, rel=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@torch.no_grad()
def test_the_guard_bans_each_hypothesis_its_own_content_words_and_nothing_else(folders, kind):
    model = prepared(folders / kind)[0]
    subwords, texts = model.subwords, ("A red circle above a", "A square and a small")
    said = torch.tensor([subwords.ids_of(subwords.tokenize(text)) for text in texts])
    seen, rows, offered = model._see(random_images(model, 2), [0, 1]), torch.arange(2), []
    for guard in (False, True):
        words, state = searching(model, seen, guard)
        for ids in said.T[:-1]:
            state = words.advance(state, rows, ids)
        state = words.advance(state, rows.flip(0), said[:, -1].flip(0))  # As a beam reorders.
        choices = words.choices(state, said.shape[1])
        offered.append([set(x[y.isfinite()].tolist()) for x, y in zip(*choices[:2], strict=True)])
    banned = [torch.tensor([*free - kept]) for free, kept in zip(*offered, strict=True)]
    lost = [set(map(subwords.piece, subwords.tokens_of(ids).tolist())) for ids in banned]
    assert lost == [{" square", " small"}, {" red", " circle"}]


def test_a_run_from_before_attention_and_the_guard_stays_without_them(folders):
    call = ["train", "model=lm", f"model.lm={folders / 'gpt2'}", *FEW_SCENES, *SMALL]
    call += ["train.epochs=1", "run_dir=run"]
    assert run_cli(*call, "model.attention=false").status == 0
    config = Path("run/config.yaml")
    for line in ("  attention: false\n", "  no_repeat_content_words: false\n"):
        assert line in config.read_text()
        config.write_text(config.read_text().replace(line, ""))
    assert "is done already" in run_cli(*call).err
    photo = few_scenes().splits["val"][0].path
    (said,) = run_cli("caption", photo, "--run", "run", "--json").lines
    assert said["caption"] == json.loads(Path("run/captions-val.json").read_text())[0]["caption"]


@torch.no_grad()
def test_gpt2_gives_what_it_gives_in_transformers(folders):
    from transformers import AutoModelForCausalLM

    model, ids = prepared(folders / "gpt2", "model.tuning=frozen")[0], torch.arange(9)[None]
    plain = AutoModelForCausalLM.from_pretrained(folders / "gpt2")
    plain.load_state_dict(dict(model.lm.named_parameters(remove_duplicate=False)))
    assert isinstance(model.lm.transformer.h[0].mlp.act, torch.nn.GELU)
    torch.testing.assert_close(model.lm(ids).logits, plain(ids).logits)


@torch.no_grad()
def test_the_factored_softmax_knows_every_target(folders):
    model, _, examples = prepared(folders / "gpt2", "model.whole_softmax=0.999")
    images = random_images(model, 2)[[0, 1, 0]]
    whole = model(images, examples).parts
    model.softmax.train()
    torch.testing.assert_close(model(images, examples).parts, whole)


def test_it_keeps_case_and_punctuation_and_a_users_text_is_no_special_token(folders):
    model, _, examples = prepared(folders / "gpt2")
    seen = model._see(random_images(model, 1), [0])
    for (ids, _), pair in zip(examples, PAIRS, strict=True):
        (caption,) = model._captions([Hypothesis(model.subwords.ids_of(ids), 0, 1)], seen, 0)
        assert caption.text == pair.text and model.subwords.end_token not in ids


@pytest.mark.parametrize(
    ("keys", "stored"),
    [
        (["model.tuning=frozen"], set()),
        (["model.phrases=true"], {"lora"}),
        (["model.tuning=whole"], {"own"}),
    ],
)
def test_a_run_stores_only_what_was_trained_and_says_what_it_scored(folders, keys, stored):
    shutil.copytree(folders / "gpt2", "lm")
    call = ["train", "model=lm", "model.lm=lm", *FEW_SCENES, *SMALL, "train.epochs=1", *keys]
    result = run_cli(*call, "run_dir=run")
    assert result.status == 0, result.err
    names = [x for x in load_file("run/weights.safetensors") if x.startswith("lm.")]
    assert {"lora" if "lora" in name else "own" for name in names} == stored
    assert "is done already" in run_cli(*call, "run_dir=run").err

    Path("lm").rename("moved")
    photo = few_scenes().splits["val"][0].path
    (said,) = run_cli("caption", photo, "--run", "run", "model.lm=moved", "--json").lines
    assert said["caption"] == json.loads(Path("run/captions-val.json").read_text())[0]["caption"]
    assert bool(said["candidates"]) == ("model.phrases=true" in keys)
    other = run_cli("caption", photo, "--run", "run", f"model.lm={folders / 'llama'}")
    assert other.status == 2 and "other weights" in other.err


@torch.no_grad()
def test_search_offers_every_subword_once_and_no_special_token(folders):
    model = prepared(folders / "gpt2")[0]
    words, state = searching(model, model._see(random_images(model, 2), [0, 1]), guard=False)
    tokenizer = model.subwords.tokenizer
    plain = [token for token in range(len(tokenizer)) if token not in tokenizer.all_special_ids]
    subwords = model.subwords.ids_of(plain)
    for step, expected in (
        (0, subwords),
        (1, [END, *subwords]),
        (model.settings.max_length, [END]),
    ):
        choices = words.choices(state, step)
        assert sorted(choices.ids[0, choices.log_probs[0].isfinite()].tolist()) == expected


def test_the_weights_keep_the_names_and_the_order_that_stored_runs_have(folders):
    model = prepared(folders / "gpt2", "model.tuning=frozen", "model.phrases=true")[0]
    names = [name for name in model.state_dict() if not name.startswith("prefix.layer.")]
    layers = dict.fromkeys(name.rpartition(".")[0] or name for name in names)
    assert list(layers) == [
        *("phrase_ids", "feature_input", "prefix", "prefix.channels", "prefix.patch"),
        *("prefix.place", "prefix.image", "prefix.output", "phrase_scores"),
        *(f"attention.patch_input.{layer}" for layer in ("channels", "content", "place")),
        *("attention.input", "attention.attention.query_and_gate", "attention.output"),
    ]


@pytest.mark.parametrize("tuning", ["lora", "whole"])
def test_an_encoder_decoder_is_loaded_and_tuned_by_the_same_base_class(folders, tuning):
    import transformers as hf

    class Summarizer(PretrainedModel):
        example = forward = generate = None

    lm = prepared(folders / "gpt2")[0]
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(**sizes, vocab_size=len(lm.subwords.tokenizer))
    hf.T5ForConditionalGeneration(config).save_pretrained("t5")
    lm.subwords.tokenizer.save_pretrained("t5")
    settings = lm.settings.model_copy(update={"lm": "t5", "tuning": tuning})
    model = Summarizer(settings, lm.vocabulary, testing.SHAPE, hf.AutoModelForSeq2SeqLM)
    stored = model.lm.state_dict()
    assert {name.partition(".")[0] for name in stored} >= {"encoder", "decoder"}
    assert all("lora" in name for name in stored) == (tuning == "lora")
    rates = [group["lr"] for group in model.parameter_groups(1.0)]
    assert rates == ([1.0] if tuning == "lora" else [1.0, settings.lm_learning_rate])
