"""Trains the run that a command, a call or a sweep's job asks for."""

from typing import Any

from phicap.launch.arguments import Overrides
from phicap.launch.stored_config import with_stored_config
from phicap.pipelines import train as pipeline
from phicap.pipelines.config import Config


def train_run(values: dict[str, Any], typed: Overrides) -> pipeline.Outcome:
    """Begins or resumes a run. `values` is its composed config, of which the user gave `typed`."""
    config = with_stored_config(Config.parse(values), typed)
    return pipeline.train(config, ["phicap", "train", *typed.arguments()])
