"""Where each kind of model gets its inputs. Only this module knows that some need a swell.

The swells are imported on first use, because they bring torchvision, which is slow to load.
"""

from typing import Any

from phicap.data.settings import DataSettings
from phicap.inputs.encoders.base import EncoderSettings
from phicap.inputs.photo_source import PhotoSource
from phicap.inputs.source import EncoderSource, InputSetup, InputSource
from phicap.models.settings import ModelSettings
from phicap.models.swell_shrink.settings import ShrinkSettings
from phicap.runs.folder import RunFolder
from phicap.runs.trained_source import TrainedSource


def new_source(model: ModelSettings, setup: InputSetup) -> InputSource[Any]:
    """Returns the source of a model's inputs, which may still need training."""
    if isinstance(model, ShrinkSettings):
        from phicap.swell.registry import swell_for

        return swell_for(model, setup)
    if "photos" in model.needs:
        return PhotoSource(setup.data)
    return EncoderSource(setup, model.needs, model.grid)


def stored_source(model: ModelSettings, setup: InputSetup, run: RunFolder) -> InputSource[Any]:
    """Returns the source of a finished run's inputs."""
    source = new_source(model, setup)
    if isinstance(source, TrainedSource):
        source.open(run)
    return source


def resolved(model: ModelSettings, data: DataSettings, encoder: EncoderSettings) -> ModelSettings:
    """Returns a model's settings with all that depends on the data, other runs or the hub."""
    if isinstance(model, ShrinkSettings):
        from phicap.swell.registry import with_named_swell, with_reused_settings

        model = with_named_swell(with_reused_settings(model), data, encoder)
    return model.resolved()


def strip_for_export(run: RunFolder) -> list[str]:
    """Removes what a stored source knows of file names. Returns notes on what it still holds."""
    from phicap.swell.folder import SwellFolder

    stored = SwellFolder.of(run)
    if not stored.path.exists():
        return []
    stored.forget_names()
    return stored.notes_for_sharing()


def shared_of_source(run: RunFolder) -> dict[str, Any]:
    """Returns what the runs of an ensemble must share of their source, by its name in a message."""
    from phicap.swell.folder import shared_in_an_ensemble

    return shared_in_an_ensemble(run)
