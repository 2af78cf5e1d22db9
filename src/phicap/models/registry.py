"""The models, by name."""

from collections.abc import Mapping
from typing import Any

from phicap.errors import PhicapError
from phicap.models.base import CaptionModel, InputShape
from phicap.models.settings import ModelSettings, SearchSettings
from phicap.text.vocabulary import Vocabulary
from phicap.utils.registry import Registry
from phicap.utils.settings import parse_settings

MODELS: Registry[CaptionModel[Any]] = Registry(
    "model",
    CaptionModel,
    {
        "flat": f"{__package__}.flat:FlatLSTM",
        "lm": f"{__package__}.lm.model:LanguageModel",
        "phi_lstm": f"{__package__}.phi_lstm.model:PhiLSTM",
        "swell_shrink": f"{__package__}.swell_shrink.shrink:SwellShrink",
        "transformer": f"{__package__}.transformer:Transformer",
    },
)


def model_class(name: object, lm: object) -> type[CaptionModel[Any]]:
    """Returns the class that `model.name` names, or swell-shrink's other one for a `model.lm`."""
    kind = MODELS.find(name)
    if lm is None or MODELS.family(str(name)) != "swell_shrink":
        return kind
    if name != "swell_shrink":
        raise PhicapError(
            f"model={name} changes the LSTM shrink, which model.lm would replace. "
            "Drop model.lm, or choose model=swell_shrink."
        )
    from phicap.models.swell_shrink.pretrained import PretrainedShrink

    return PretrainedShrink


def class_of(settings: ModelSettings) -> type[CaptionModel[Any]]:
    """Returns the class of the model that has these settings."""
    return model_class(settings.name, getattr(settings, "lm", None))


def parse_model(config: Mapping[str, Any]) -> tuple[ModelSettings, SearchSettings]:
    """The `model` and `search` sections, whose keys depend on the model."""
    kind = model_class(config["model"].get("name"), config["model"].get("lm"))
    settings = parse_settings(kind.Settings, config["model"], "model")
    search = parse_settings(kind.Search, config["search"], "search")
    if search.needs_consensus and not settings.needs & {"features", "regions"}:
        inputs = " and ".join(sorted(settings.needs))
        raise PhicapError(
            f"search.consensus compares whole images, and model={settings.name} reads only "
            f"{inputs}."
        )
    if search.open_vocabulary and kind.max_included_words is CaptionModel.max_included_words:
        raise PhicapError(
            f"search.open_vocabulary writes sentences around a noun, which model={settings.name} "
            "cannot do. phi_lstm can."
        )
    return settings, search


def build_model(
    settings: ModelSettings, vocabulary: Vocabulary, shape: InputShape
) -> CaptionModel[Any]:
    return class_of(settings)(settings, vocabulary, shape)
