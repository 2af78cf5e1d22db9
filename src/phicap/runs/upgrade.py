"""Reads what earlier releases have stored as if it were in today's format, and writes nothing.

`upgraded_run` is applied to every run as it is opened. A config or a checkpoint is upgraded when
it is read, because captioning needs no checkpoint. The file and layer names here are those of
format version 1, so they stay as they are when today's change.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from safetensors import SafetensorError, safe_open

from phicap.errors import PhicapError
from phicap.utils.files import read_json
from phicap.utils.settings import read_config

if TYPE_CHECKING:
    from phicap.data.captions import CaptionedImage
    from phicap.inputs.feature_files.base import FeatureFile

T = TypeVar("T")
MIGRATIONS = read_config("migrations")
REMOVED_MODELS = {"bundled": "c796488"}
"""A stored run may name one of these as `init_from`. Each has the last commit that shipped it."""
START = "start"
"""A fine-tuned run of version 1 that did worse than its parent has the parent in this folder."""
WEIGHTS = "weights.safetensors"
PROBE = "probe.json"
PROBED_PHOTOS = 4


# The run


class UpgradedRun(NamedTuple):
    record: dict[str, Any]
    has_model: bool
    """This says whether the run can caption."""
    model_path: Path
    """This folder holds the model that the run captions with."""


def upgraded_run(path: Path, written_record: Mapping[str, Any]) -> UpgradedRun:
    """Returns the run at `path` as today's code reads it.

    A run that began in version 1 keeps its files when it goes on in a later version. So each rule
    goes by what the run holds, and not by its version's number.
    """
    record = dict(written_record)
    if "channels" not in record and (channels := _channels_in_weights(path)):
        record["channels"] = channels

    # A calibration of three weights gave none to the caption's most doubtful noun.
    calibration = record.get("calibration")
    if isinstance(calibration, dict):
        match calibration.get("caption"):
            case [of_agreement, of_match, bias]:
                weights = [of_agreement, of_match, 0.0, bias]
                record["calibration"] = calibration | {"caption": weights}

    # A finished run was marked as unfinished again while it trained for more epochs.
    was_finished = "best" in record and (path / WEIGHTS).exists()
    has_model = bool(record.get("finished")) or was_finished

    model_path = path
    if record.get("fine_tuning", {}).get("kept") == START:
        model_path = path / START
        remark = "This run captions with the model that it began from."
        record["fine_tuning"] = record["fine_tuning"] | {"remark": remark}
    return UpgradedRun(record, has_model, model_path)


def is_inside_a_run(path: Path) -> bool:
    """Says whether a folder that looks like a run is only a part of the run around it."""
    return path.name == START and (path.parent / "run.json").is_file()


def _channels_in_weights(path: Path) -> int:
    """Returns the width of the patches that the stored weights read, or 0 if they read none."""
    for weights in (path / WEIGHTS, path / "members" / "1" / WEIGHTS):
        # A damaged file is named when the weights themselves are loaded.
        with suppress(OSError, SafetensorError), safe_open(weights, "numpy") as file:
            return int(file.get_slice("patch_input.channels.mean").get_shape()[0])
    return 0


# Its config


def with_added_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Fills in the keys that a stored config lacks, with values that keep the run as it was."""
    of_model = MIGRATIONS["added_keys_by_model"].get(str(config["model"].get("name")), {})
    filled = copy.deepcopy(dict(config))
    _fill(filled, MIGRATIONS["added_keys"])
    model = filled["model"]
    if model.get("name") == "swell_shrink" and filled["encoder"].get("name") == "owlvit_base":
        _fill(model, {"swell": {"name": "detector"}})  # In version 1, the encoder chose the swell.
    _fill(filled, of_model)
    return filled


def _fill(config: dict[str, Any], added: Mapping[str, Any]) -> None:
    for key, value in added.items():
        stored = config.setdefault(key, copy.deepcopy(value))
        if isinstance(stored, dict) and isinstance(value, dict):
            _fill(stored, value)


# Its checkpoints
#
# Version 1 stored the optimiser's state by each parameter's position. A checkpoint does not show
# that order, because safetensors sorts the weights by name. So these tables record it. Within a
# listed layer, the order is that of torch, of a pretrained network or of a plug-in.


def _within(module: str, layers: Sequence[str]) -> list[str]:
    return [f"{module}.{layer}" for layer in layers]


def _within_each(modules: str, count: int, layers: Sequence[str]) -> list[str]:
    return [name for number in range(count) for name in _within(f"{modules}.{number}", layers)]


LSTM_DECODER = ["start", "image", "context", "embedding", "lstm", "output", "attention"]
PATCH_INPUT = ["patch_input.content", "patch_input.place"]
TRANSFORMER_BLOCK = ["to_words", "to_patches", "from_words", "from_patches", "feed_forward"]
MOST_TRANSFORMER_BLOCKS = 48
AROUND_LM = [
    *_within("prefix", ["queries", "patch", "place", "image", "layer", "output"]),
    "phrase_scores",
    *_within("attention", [*PATCH_INPUT, "input", "attention", "output"]),
]
LAYERS_BY_MODEL = {
    "flat": [*_within("decoder", LSTM_DECODER), *PATCH_INPUT],
    "lm": ["lm", *AROUND_LM],
    "phi_lstm": [
        *_within("phrase_decoder", LSTM_DECODER),
        *_within("sentence_decoder", LSTM_DECODER),
        "indicator",
        *PATCH_INPUT,
    ],
    "swell_shrink": [
        *_within("generator", LSTM_DECODER),
        *("region_encoder.forwards", "region_encoder"),
        *("summarizer.forwards", "summarizer"),
    ],
    "transformer": [
        *_within("decoder", ["image", "embedding", "position"]),
        *_within_each("decoder.blocks", MOST_TRANSFORMER_BLOCKS, TRANSFORMER_BLOCK),
        *_within("decoder", ["norm", "output"]),
        *PATCH_INPUT,
    ],
}
LAYERS_BY_STAGE = {
    "alignment": ["hidden", "confidence", "words"],
    "refinement": [*PATCH_INPUT, *_within("decoder", LSTM_DECODER)],
    "swell": [
        *_within("proposer", ["place", "narrow", "around", "whole", "network"]),
        *("inside", "whole", "place", "recognise", "confidence", "offsets"),
        *_within("decoder", LSTM_DECODER),
    ],
}
SIGLIP_LAYER = [
    "layer_norm1",
    *_within("self_attn", ["q_proj", "k_proj", "v_proj", "out_proj"]),
    *("layer_norm2", "mlp.fc1", "mlp.fc2"),
]
SIGLIP = [
    *_within("embeddings", ["patch_embedding", "position_embedding"]),
    *_within_each("encoder.layers", 12, SIGLIP_LAYER),
    "post_layernorm",
    *_within("head", ["probe", "attention", "layernorm", "mlp.fc1", "mlp.fc2"]),
]
LAYERS_BY_ENCODER = {"hub": ["vision", "projection"], "siglip_base": SIGLIP}


def with_parameter_names(
    state: Mapping[str, T],
    parameters: Sequence[str],
    stage: str,
    stored_config: Callable[[], Mapping[str, Any]],
) -> dict[str, T]:
    """Returns an optimiser's stored state under keys such as `decoder.start/exp_avg`.

    Version 1 has keys such as `0/exp_avg`. `parameters` names those that the stage trains.
    """
    is_by_position = bool(state) and all(key.partition("/")[0].isdigit() for key in state)
    if not is_by_position:
        return dict(state)
    layers = _layers_in_order(stage, stored_config())
    in_order = sorted(parameters, key=lambda parameter: _place_among(layers, parameter))
    named = {}
    for key, value in state.items():
        position, _, moment = key.partition("/")
        if int(position) >= len(in_order):
            raise ValueError("it has more weights than the model")
        named[f"{in_order[int(position)]}/{moment}"] = value
    return named


def _layers_in_order(stage: str, config: Mapping[str, Any]) -> list[str]:
    """Returns the layers that a stage trained, in the order in which its optimiser had them."""
    if stage in LAYERS_BY_STAGE:
        return LAYERS_BY_STAGE[stage]
    model = config["model"]
    layers = LAYERS_BY_MODEL.get(model["name"], [])
    if model["name"] == "lm" and model["tuning"] == "whole":
        layers = [*AROUND_LM, "lm"]  # The language model was a second group, with its own rate.
    if stage == "self_critical":
        return _within("model", layers)
    if stage == "model" and config["encoder"]["train"]:
        encoder = config["encoder"]
        of_encoder = LAYERS_BY_ENCODER.get("hub" if encoder["hub"] else encoder["name"], [])
        return [*_within("model", layers), "model", *_within("encoder.built.0", of_encoder)]
    return layers


def _place_among(layers: Sequence[str], parameter: str) -> int:
    """Returns the place of the first layer that holds the parameter, or else the place after."""
    holders = (at for at, layer in enumerate(layers) if f"{parameter}.".startswith(f"{layer}."))
    return next(holders, len(layers))


# Its inputs
#
# The first runs of version 1 recorded no digests of their photos and features.


class GivenInputs(NamedTuple):
    """Describes what a stored run is given now."""

    data: Mapping[str, Any]
    """This is the `data` section of the config."""
    training_images: Sequence["CaptionedImage"]
    file: "FeatureFile | None"
    """This is the opened `data.features`, if the model reads that."""
    has_same_captions: bool | None
    """This says whether the run writes what it has stored of the split, if both are at hand."""


def changed_without_digests(
    path: Path, stored_data: Mapping[str, Any], given: GivenInputs
) -> str | None:
    """Returns what differs from the inputs of a run that has no digests, if anything does.

    The best evidence is its stored captions, then its probe, and last the paths in its config.
    """
    if given.has_same_captions is not None:
        return None if given.has_same_captions else "photos or features"
    if given.file and given.training_images and (path / PROBE).exists():
        with suppress(PhicapError):
            _require_probed_features(path, given.training_images, given.file)
            return None
        return "features"
    moved = (key for key in ("features", "images") if stored_data.get(key) != given.data.get(key))
    return next(moved, None)


def require_same_features(
    path: Path, record: Mapping[str, Any], images: Sequence["CaptionedImage"], file: "FeatureFile"
) -> None:
    """Refuses to resume a run that has no digests on other features of its training `images`."""
    if "inputs" not in record and (path / PROBE).exists():
        _require_probed_features(path, images, file)


def _require_probed_features(
    path: Path, images: Sequence["CaptionedImage"], file: "FeatureFile"
) -> None:
    """Raises an error unless `file` has the features that the run kept of a few `images`."""
    probes = read_json(path / PROBE)
    try:
        kept = [probe["features"] for probe in probes]
    except (TypeError, KeyError) as error:
        raise PhicapError(f"{path / PROBE} is damaged. Copy it again, or train again.") from error
    probed = images[:: max(1, len(images) // PROBED_PHOTOS)][:PROBED_PHOTOS]
    matrix, rows = file.table(probed)
    if kept != matrix[rows].tolist():
        raise PhicapError(
            f"The train split has changed since {path} began: {file.path} has other "
            "features for it. Put them back, or choose another run_dir."
        )
