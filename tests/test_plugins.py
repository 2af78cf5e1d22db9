"""Parts from outside phicap: an installed package, and classes that a call registers."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import phicap
from phicap import testing
from phicap.utils import registry
from tests.helpers import FEW_SCENES, ROOT, TINY, few_scenes, run_cli

EXAMPLE = ROOT / "examples/phicap-gru"
SCENES = {key: int(count) for key, count in (text.split("=") for text in FEW_SCENES)}
QUICK = SCENES | {"train.epochs": 2, "train.batch_size": 20}
pytestmark = pytest.mark.usefixtures("no_java")


@pytest.fixture(autouse=True)
def nothing_stays_registered(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-in") / "it's a site"
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder]
    source = shutil.copytree(EXAMPLE, folder.with_name("source"))
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return str(folder)


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    yield
    sys.modules.pop("phicap_gru", None)


def offer(package, entries, monkeypatch):
    """As pip would leave a package's entry points."""
    (about := Path(package, f"{package}-1.dist-info")).mkdir(parents=True)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (about / "entry_points.txt").write_text(entries)
    monkeypatch.syspath_prepend(Path(package).absolute())


def photo():
    return few_scenes().splits["val"][0].path


def test_the_example_is_under_80_lines():
    files = [*EXAMPLE.glob("phicap_gru/*.py"), *EXAMPLE.glob("phicap_gru/**/*.yaml")]
    assert len(files) == 2 and sum(len(x.read_text().splitlines()) for x in files) < 80


def test_an_installed_model_works_in_every_command(installed, site):
    assert "gru" in run_cli("train", "model=nothing").err and "phicap_gru" not in sys.modules
    swept = run_cli("train", "-m", *TINY, "model=flat,gru", "seed=1,2", "run_dir=s")
    assert swept.status == 0, swept.err
    history = [json.loads(x) for x in Path("s/2/history.jsonl").read_text().splitlines()]
    assert history[-1]["val_loss"] < 0.8 * history[0]["loss"]
    assert run_cli("eval", "s/2", "--split=val", "--json", "search.bs=2").lines[0]["cider"] > 0
    said = json.loads(Path("s/2/captions-val.json").read_text())[0]["caption"]
    assert run_cli("caption", photo(), "--run=s/2").out == f"{photo()}\t{said}\n"
    assert run_cli("ensemble", "s/2", "s/3", "--into=joined").status == 0
    assert run_cli("caption", photo(), "--run=joined", "--count=2").status == 0
    critical = ["model=gru", "seed=1", "self_critical.epochs=1", "run_dir=s/2"]
    assert "Self-critical training" in run_cli("train", *TINY, *critical).err

    sys.path.remove(site)
    rows = run_cli("compare", "s/0", "s/3", "--json").lines[0]["rows"]
    assert [row["settings"]["model.name"] for row in rows] == ["flat", "gru"]
    for command in (
        ["eval", "s/3"],
        ["caption", photo(), "--run=joined"],
        ["train", "init_from=s/3"],
    ):
        result = run_cli(*command)
        assert result.status == 2 and "Install the package phicap-gru" in result.err


@pytest.mark.parametrize("check", testing.MODEL_CHECKS)
def test_the_examples_own_test(installed, check):
    runpy.run_path(str(EXAMPLE / "tests/test_gru.py"))["test_the_model_keeps_the_contract"](check)


def test_the_users_own_search_path_stands_beside_the_plugins(installed):
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/mine.yaml").write_text("# @package _global_\nseed: 7\n")
    path = [f"file://{Path('own').absolute()}"]
    config = phicap.show_config({"hydra.searchpath": path, "experiment": "mine", "model": "gru"})
    assert (config["seed"], config["model"]["max_length"]) == (7, 24)


class Colours(phicap.Encoder):
    class Settings(phicap.Encoder.Settings):
        gain: float = 1.0

    width, size, map_channels, map_stride = 8, 32, 8, 8

    def build(self, weights):
        return nn.Conv2d(3, 8, 8, stride=8)

    def forward(self, pixels):
        maps = self.settings.gain * self.network(pixels)
        return maps.amax((2, 3)), maps


class Pairs(phicap.Chunker):
    def chunk(self, captions):
        return [phicap.Pair.from_spans(self.tokenize(text), [(0, 2)]) for text in captions]


class Words(phicap.Metric):
    def score(self, captions, references):
        return [
            len(text.split()) / len(known) for text, known in zip(captions, references, strict=True)
        ]


@pytest.mark.parametrize("by_call", [True, False])
def test_an_encoder_a_chunker_and_a_metric(by_call, monkeypatch):
    parts = {"colours": Colours, "pairs": Pairs, "per_reference": Words}
    if by_call:
        for name, part in parts.items():
            phicap.register(name, part)
    else:
        groups = zip(("encoders", "chunkers", "metrics"), parts.items(), strict=True)
        offer(
            "parts",
            "".join(f"[phicap.{x}]\n{y} = {__name__}:{z.__name__}\n" for x, (y, z) in groups),
            monkeypatch,
        )
    chosen = {"encoder": "colours", "chunker": "pairs", "metrics": ["per_reference"]}
    run = phicap.train(QUICK | chosen | {"model.width": 16, "model.attention": True})
    assert phicap.chunk("The big dog runs", {"chunker": "pairs"}).phrases == ["the big"]
    stored = json.loads((run / "metrics-val.json").read_text())
    assert stored["per_reference"] == pytest.approx(stored["length"] / 5)
    scored = run_cli("eval", run, "--split=val", "--metric=per_reference").out
    assert f"per_reference {stored['per_reference']:.1f}" in " ".join(scored.split())
    table = phicap.compare([run], metrics=["per_reference"], meteor=False)
    assert table.rows[0].scores["per_reference"].mean == pytest.approx(stored["per_reference"])
    assert "per_reference" in table.cells()[0]
    said = json.loads((run / "captions-val.json").read_text())[0]["caption"]
    assert phicap.Captioner.load(run).caption(photo())[0].text == said

    registry._registered.clear()
    sys.path[:] = sys.path[not by_call :]
    fix = "call `phicap.register`" if by_call else "Install the package parts"
    with pytest.raises(phicap.PhicapError, match=f"encoder=colours.*{fix}"):
        phicap.Captioner.load(run)


def test_an_encoders_cache_follows_its_settings_and_its_code():
    def location(part, **keys):
        phicap.register("colours", part)
        return phicap.extract_features(SCENES | {"encoder": "colours", "model": "flat"} | keys)

    def in_notebook(sign):
        space = {"Colours": Colours, "__name__": "notebook"}
        body = f"return {sign}Colours.forward(self, x)[0], None"
        exec(f"class Edited(Colours):\n def forward(self, x): {body}", space)
        return space["Edited"]

    found = [location(Colours), location(Colours, **{"encoder.gain": 2.0})]
    found += [location(in_notebook(sign)) for sign in ("", "-", "")]
    assert len(set(found)) == 4 and found[2] == found[4]


class BagOfWords(phicap.CaptionModel):
    """It has no decoder, and trains its own network on pixels, at a rate of its own."""

    class Settings(phicap.ModelSettings):
        width: int = 4

        @property
        def needs(self):
            return {"pixels"}

    def __init__(self, settings, vocabulary, shape):
        super().__init__(settings, vocabulary, shape)
        self.eyes = nn.Conv2d(3, settings.width, 8, stride=8)
        self.words = nn.Linear(settings.width, vocabulary.size)

    def parameter_groups(self, learning_rate):
        rates = {self.words: learning_rate, self.eyes: 0.0}
        return [{"params": list(part.parameters()), "lr": rate} for part, rate in rates.items()]

    def example(self, pair):
        return self.vocabulary.encode(pair.tokens)

    def log_probs(self, images):
        return self.words(self.eyes(images.pixels).mean((2, 3))).log_softmax(1)

    def forward(self, images, examples):
        nats = [
            -row[list(words)].sum()
            for row, words in zip(self.log_probs(images), examples, strict=True)
        ]
        return phicap.Loss({"words": torch.stack(nats).sum()}, sum(map(len, examples)))

    def generate(self, images, options):
        best = self.log_probs(images)[:, 2:].max(1)
        texts = (self.vocabulary.words[at] for at in best.indices)
        return [[phicap.Caption(x, y, x)] for x, y in zip(texts, best.values.tolist(), strict=True)]


def test_a_model_from_a_notebook_may_read_pixels_and_have_two_learning_rates():
    phicap.register("bag", BagOfWords, {"train.learning_rate": 0.1})
    for check in testing.MODEL_CHECKS:
        check({"model": "bag"})
    config = QUICK | {"model": "bag", "model.width": 3, "run_dir": "s"}
    short, long = phicap.sweep(config, {"train.epochs": [1, 2]})
    first, second = (phicap.Captioner.load(run)._run.model for run in (short, long))
    assert torch.equal(first.eyes.weight, second.eyes.weight)
    assert not torch.equal(first.words.weight, second.words.weight)
    said = json.loads((long / "captions-val.json").read_text())[0]["caption"]
    assert phicap.Captioner.load(long).caption(photo(), count=2)[0].text == said
    assert phicap.evaluate(long)["length"] == 1
    for call, cause in (
        (lambda: phicap.ensemble([short, long], "joined"), "cannot search as an ensemble"),
        (lambda: phicap.evaluate(long, "val", {"search.consensus": 1}), "reads only pixels"),
        (lambda: phicap.train(config | {"run_dir": "r", "self_critical.epochs": 1}), "`scores`"),
    ):
        with pytest.raises(phicap.PhicapError, match=cause):
            call()


class Unfinished(phicap.Metric):
    pass


@pytest.mark.parametrize(
    ("name", "part", "cause"),
    [
        ("flat", BagOfWords, "has its own model=flat"),
        ("../up", Words, "letters, digits and underscores"),
        ("mine", dict, "is no subclass"),
        ("mine", Unfinished, "lacks these methods: score"),
    ],
)
def test_a_wrong_registration_is_refused(name, part, cause):
    with pytest.raises(phicap.PhicapError, match=cause):
        phicap.register(name, part)


def test_a_plugin_that_breaks_its_contract_is_named(monkeypatch):
    phicap.register("short", type("Short", (Words,), {"score": lambda *_: [1.0, 2.0]}))
    with pytest.raises(phicap.PhicapError, match="one finite number for each image"):
        phicap.score({"a": "a dog"}, {"a": ["a dog"]}, metrics=["short"])
    phicap.register("lossy", type("Lossy", (Pairs,), {"tokenize": lambda _, x: x.split()[1:]}))
    assert "exactly the words" in run_cli("train", *TINY, "chunker=lossy").err
    offer("one", "[phicap.models]\ntwin = a:B\nbroken = no_such_module:B\n", monkeypatch)
    offer("two", "[phicap.models]\ntwin = a:B\n", monkeypatch)
    assert "two and one both have model=twin" in run_cli("train", "model=twin").err
    assert "Cannot load model=broken from one" in run_cli("train", "model=broken").err


def test_a_run_cannot_name_code_to_import(run):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("name: phi_lstm", "name: this:s"))
    assert "Unknown model=this:s" in run_cli("eval", run).err and "this" not in sys.modules
