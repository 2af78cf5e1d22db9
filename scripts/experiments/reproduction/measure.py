"""Scoring the captions that the jobs made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import fmean

from phicap.data.references import References
from phicap.data.results import read_results
from phicap.data.sources import load_captions
from phicap.metrics.novelty import novelty, word_use
from phicap.metrics.scores import Scorer
from phicap.metrics.statistics import Statistics
from phicap.pipelines.config import Config
from phicap.pipelines.word_counts import training_vocabulary
from phicap.runs.folder import RunFolder
from phicap.text.tokens import tokenize
from reproduction.plan import RECIPES, ROWS, Recipe
from reproduction.work import Done

Figures = dict[str, float]


@dataclass(frozen=True)
class Seed:
    run: RunFolder
    statistics: Statistics
    figures: Figures
    words: dict[str, dict[str, int]]

    @classmethod
    def of(cls, results: Path, statistics: Statistics) -> "Seed":
        scores = {name: x for name, x in statistics.scores().items() if x is not None}
        return cls(RunFolder(results.parent), statistics, scores, {})


@dataclass(frozen=True)
class Row:
    seeds: list[Seed]

    def values(self, figure: str) -> list[float]:
        """Empty for a score that could not run."""
        return [seed.figures[figure] for seed in self.seeds if figure in seed.figures]

    def mean(self, figure: str) -> float:
        return fmean(self.values(figure))

    @property
    def statistics(self) -> list[Statistics]:
        return [seed.statistics for seed in self.seeds]


@dataclass(frozen=True)
class Block:
    """The rows of one recipe, all guarded or none, which alone are compared with each other."""

    recipe: Recipe
    guarded: bool
    rows: dict[str, Row]
    thresholds: dict[float, Figures]

    @property
    def title(self) -> str:
        return f"{self.recipe.title}, {'both guarded' if self.guarded else 'no guard'}"


@dataclass(frozen=True)
class Measured:
    configs: dict[str, Config]
    """This has each model's first run, by the model's name. phi-LSTM's is refined."""
    split: str
    signature: str
    blocks: list[Block]
    references: Figures

    @property
    def config(self) -> Config:
        return self.configs["phi_lstm"]

    @property
    def unguarded(self) -> list[Block]:
        """One block for each recipe's runs."""
        return [block for block in self.blocks if not block.guarded]


def measure(done: Sequence[Done], split: str, spice: bool) -> Measured:
    configs: dict[str, Config] = {}
    for each in done:
        configs.setdefault(each.job.config.model.name, each.job.config)
    config = done[0].job.config
    captions = load_captions(config.data)
    known, training = References(captions), list(map(tokenize, captions.captions("train")))
    vocabulary = training_vocabulary(captions, config.text)

    def table_iv(texts: Sequence[str]) -> Figures:
        words = {word for text in texts for word in vocabulary.tokenize(text)}
        return novelty(texts, training) | {"known_words": sum(w in vocabulary for w in words)}

    def score(scorer: Scorer, files: list[Path], spice: bool) -> dict[Path, Seed]:
        systems = [list(known.match(read_results(file)).captions.values()) for file in files]
        seeds = {}
        scored = scorer.statistics(systems, spice=spice)
        for file, texts, statistics in zip(files, systems, scored, strict=True):
            seed, words = Seed.of(file, statistics), word_use(texts, training)
            seeds[file] = replace(seed, figures=seed.figures | table_iv(texts), words=words)
        return seeds

    scorer, val_scorer = (
        Scorer([image.captions for image in captions.require(name)]) for name in (split, "val")
    )
    seeds = score(scorer, [file for each in done for file in each.rows.values()], spice)
    swept = score(val_scorer, [file for each in done for file in each.thresholds.values()], False)
    blocks = []
    for guarded, recipe in product((False, True), RECIPES):
        if its := [each for each in done if each.job.recipe == recipe]:
            rows = {
                name: Row(found)
                for name in ROWS
                if (
                    found := [
                        seeds[x.rows[guarded, name]] for x in its if (guarded, name) in x.rows
                    ]
                )
            }
            sweep = {t: swept[f].figures for each in its for t, f in each.thresholds.items()}
            blocks.append(Block(recipe, guarded, rows, sweep))
    references = table_iv(captions.captions(split))
    return Measured(configs, split, scorer.signature(split), blocks, references)
