"""The paper's experiments, as runs to train and searches to try on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phicap.errors import PhicapError
from phicap.launch.overrides import compose_config
from phicap.pipelines.config import Config

FLAT_3, FLAT_20, PLAIN, REFINED = "flat, b=3", "flat, b=20", "phi-LSTM", "phi-LSTM, refined"
FLAT_TUNED = "flat, tuned search"
ROWS = (FLAT_3, FLAT_20, FLAT_TUNED, PLAIN, REFINED)
THRESHOLDS = (-3.0, -2.5, -2.0, -1.8, -1.6, -1.4, -1.2, -1.0)
MODELS = {
    "refined": ["model=phi_lstm", "model.refine=true"],
    "phi_lstm": ["model=phi_lstm", "model.refine=false"],
    "flat": ["model=flat"],
}
PLANNED = ("model", "model.refine", "seed", "run_dir")
Search = dict[str, Any]
# Against repeats, by whether the model is flat. Each side's was tuned on the validation split.
NO_GUARD: dict[bool, Search] = {
    True: {"search.no_repeat_ngram_size": 0, "search.no_repeat_content_words": False},
    False: {"search.ban_repeated": "nothing"},
}
GUARD: dict[bool, Search] = {
    True: NO_GUARD[True] | {"search.no_repeat_content_words": True},
    False: {"search.ban_repeated": "entity"},
}


@dataclass(frozen=True)
class Recipe:
    """What the models that are compared have in common."""

    name: str
    title: str
    overrides: list[str]
    papers_search: bool

    def searches(self, model: str, guarded: bool) -> dict[str, Search]:
        """By the name of their row."""
        guard = (GUARD if guarded else NO_GUARD)[model == "flat"]
        if model == "flat":
            tuned = {} if self.papers_search else {FLAT_TUNED: guard}
            return {FLAT_3: _papers(3) | guard, FLAT_20: _papers(20) | guard, **tuned}
        papers = _papers(20) | {"search.bp": 30, "search.keep_function_words": False}
        return {
            REFINED if model == "refined" else PLAIN: (papers if self.papers_search else {}) | guard
        }


def _papers(beam: int) -> Search:
    return {"search.bs": beam, "search.length_exponent": 1.0}


RECIPES = (
    Recipe(
        "first-step",
        "Image at the first step only",
        ["model.image_every_step=false"],
        papers_search=True,
    ),
    Recipe("defaults", "Defaults", [], papers_search=False),
)


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    model: str
    values: dict[str, Any]
    """The config. A parsed one cannot be sent to another process."""
    sweeps_threshold: bool

    @property
    def config(self) -> Config:
        return Config.parse(self.values)

    @property
    def folder(self) -> Path:
        return Path(self.values["run_dir"])

    def threshold_searches(self) -> dict[float, Search]:
        search = self.recipe.searches("refined", guarded=False)[REFINED]
        thresholds = THRESHOLDS if self.sweeps_threshold else ()
        return {value: search | {"search.threshold_log2": value} for value in thresholds}


def refuse(overrides: Sequence[str], planned: Sequence[str]) -> None:
    for override in overrides:
        if (key := override.partition("=")[0]) in planned:
            raise PhicapError(f"The script sets {key} itself. --help lists its options.")


def plan(overrides: Sequence[str], seeds: Sequence[int], runs: Path) -> list[Job]:
    """Seed by seed, so that an interrupted script has whole seeds to report."""
    refuse(overrides, PLANNED)
    # Under a paper's preset, the defaults are the first recipe over again.
    shows_image_once = not compose_config(overrides)["model"].get("image_every_step")
    jobs = []
    for seed in seeds:
        for model, choice in MODELS.items():
            for recipe in RECIPES[: 1 if shows_image_once else None]:
                folder = runs / recipe.name / f"{model}-seed{seed}"
                values = compose_config([*overrides, *recipe.overrides, *choice, f"seed={seed}"])
                sweeps = model == "refined" and seed == seeds[0]
                jobs.append(Job(recipe, model, values | {"run_dir": str(folder)}, sweeps))
    return jobs
