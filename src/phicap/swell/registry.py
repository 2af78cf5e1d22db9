"""The swells, by name, and which of them a run has."""

import logging

from phicap.data.settings import DataSettings
from phicap.errors import PhicapError
from phicap.inputs.encoders.base import ENCODERS, EncoderSettings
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
        "regression": f"{__package__}.regression:RegressionSwell",
    },
)

log = logging.getLogger(__name__)


def swell_for(model: ShrinkSettings, setup: InputSetup) -> Swell:
    """Returns the swell that the config names. `data.phrases` takes the place of any other."""
    return SWELLS.find("file" if setup.data.phrases else model.swell.name)(model, setup)


def with_named_swell(
    model: ShrinkSettings, data: DataSettings, encoder: EncoderSettings
) -> ShrinkSettings:
    """Puts a swell's name in place of `auto`, so that the run keeps it on any other data."""
    name = model.swell.name
    if data.phrases:
        return model
    is_detector = issubclass(ENCODERS.find(encoder.kind), OwlViTBase)
    if (
        name in ("detector", "dense_captioner", "regression")
        and (name == "detector") != is_detector
    ):
        raise PhicapError(
            f"model.swell.name={name} does not go with this encoder. The detector needs "
            "encoder=owlvit_base, and the other swells any other."
        )
    if name != "auto":
        return model
    if is_detector:
        name = "detector"
    else:
        has_boxes = data.regions or data.scenes or model.swell.labels == "captions"
        name = "dense_captioner" if has_boxes or model.needs != {"regions"} else "regression"
    return model.model_copy(update={"swell": model.swell.model_copy(update={"name": name})})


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
