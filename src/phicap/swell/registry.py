"""The swells, by name, and which of them a run has."""

import logging

from phicap.errors import PhicapError
from phicap.inputs.encoders.owlvit_base import OwlViTBase
from phicap.inputs.source import InputSetup
from phicap.models.swell_shrink.settings import ShrinkSettings, SwellSettings
from phicap.runs.folder import RunFolder
from phicap.swell.base import Swell
from phicap.utils.registry import Registry
from phicap.utils.settings import parse_settings

SWELLS: Registry[Swell] = Registry(
    "swell",
    Swell,
    {
        "dense_captioner": f"{__package__}.from_maps:DenseCaptionerSwell",
        "detector": f"{__package__}.from_maps:DetectorSwell",
        "file": f"{__package__}.from_file:FileSwell",
    },
)

log = logging.getLogger(__name__)


def swell_for(model: ShrinkSettings, setup: InputSetup) -> Swell:
    """Returns the swell that the config names. `data.phrases` takes the place of any other."""
    if setup.data.phrases:
        return SWELLS.find("file")(model, setup)
    name = model.swell.name
    if name in ("auto", "detector", "dense_captioner"):
        fitting = "detector" if isinstance(setup.encoder(), OwlViTBase) else "dense_captioner"
        if name not in ("auto", fitting):
            raise PhicapError(
                f"model.swell.name={name} does not go with this encoder. The detector needs "
                "encoder=owlvit_base, and the dense captioner any other."
            )
        name = fitting
    return SWELLS.find(name)(model, setup)


def with_reused_settings(model: ShrinkSettings) -> ShrinkSettings:
    """With `model.swell.reuse`, takes all of `model.swell` from that run."""
    if not model.swell.reuse:
        return model
    earlier = RunFolder(model.swell.reuse)
    earlier.require_finished()
    if "swell" not in earlier.record():
        raise PhicapError(f"model.swell.reuse={earlier.path} is a run without a trained swell.")
    log.info("Reusing the swell of %s, with its model.swell settings.", earlier.path)
    values = earlier.config()["model"].get("swell", {}) | {"reuse": earlier.path}
    return model.model_copy(update={"swell": parse_settings(SwellSettings, values, "model.swell")})
