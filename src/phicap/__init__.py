"""Image captioning through phrases. `__all__` and `phicap.testing` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from phicap.errors import ImageError, PhicapError
from phicap.text.caption import Caption, Phrase, SubCaption, Word
from phicap.text.checked import CheckedCaption, CheckedClaim, CheckedPhrase

if TYPE_CHECKING:
    from phicap.api import (
        check,
        chunk,
        compare,
        describe_data,
        ensemble,
        evaluate,
        export,
        extract_features,
        register,
        score,
        show_config,
        sweep,
        train,
        write_report,
    )
    from phicap.chunking.chunkers.base import Chunker
    from phicap.chunking.pair import Pair
    from phicap.data.regions import Region
    from phicap.inference.captioner import Captioner
    from phicap.inputs.batch import ImageBatch
    from phicap.inputs.encoders.base import Encoder
    from phicap.metrics.plugin import Metric
    from phicap.models.base import CaptionModel, InputShape
    from phicap.models.phi_lstm.model import PhiLSTM
    from phicap.models.settings import CaptionOptions, ModelSettings, SearchSettings
    from phicap.models.swell_shrink.shrink import SwellShrink
    from phicap.models.word_model import WordModel
    from phicap.nn.step_decoder import DecoderState, EncodedImages, StepDecoder
    from phicap.nn.trainable import Loss
    from phicap.rerankers.base import Reranker
    from phicap.swell.base import Swell
    from phicap.text.vocabulary import Vocabulary

__version__ = "0.1.0"
__all__ = [
    "Caption",
    "CaptionModel",
    "CaptionOptions",
    "Captioner",
    "CheckedCaption",
    "CheckedClaim",
    "CheckedPhrase",
    "Chunker",
    "DecoderState",
    "EncodedImages",
    "Encoder",
    "ImageBatch",
    "ImageError",
    "InputShape",
    "Loss",
    "Metric",
    "ModelSettings",
    "Pair",
    "PhiLSTM",
    "PhicapError",
    "Phrase",
    "Region",
    "Reranker",
    "SearchSettings",
    "StepDecoder",
    "SubCaption",
    "Swell",
    "SwellShrink",
    "Vocabulary",
    "Word",
    "WordModel",
    "__version__",
    "check",
    "chunk",
    "compare",
    "describe_data",
    "ensemble",
    "evaluate",
    "export",
    "extract_features",
    "register",
    "score",
    "show_config",
    "sweep",
    "train",
    "write_report",
]
# Imported on first use. Most bring torch, which `phicap --help` and `phicap.score` do without.
_MODULES = {
    "Captioner": "inference.captioner",
    "CaptionModel": "models.base",
    "CaptionOptions": "models.settings",
    "Chunker": "chunking.chunkers.base",
    "DecoderState": "nn.step_decoder",
    "EncodedImages": "nn.step_decoder",
    "Encoder": "inputs.encoders.base",
    "ImageBatch": "inputs.batch",
    "InputShape": "models.base",
    "Loss": "nn.trainable",
    "Metric": "metrics.plugin",
    "ModelSettings": "models.settings",
    "Pair": "chunking.pair",
    "PhiLSTM": "models.phi_lstm.model",
    "Region": "data.regions",
    "Reranker": "rerankers.base",
    "SearchSettings": "models.settings",
    "StepDecoder": "nn.step_decoder",
    "Swell": "swell.base",
    "SwellShrink": "models.swell_shrink.shrink",
    "Vocabulary": "text.vocabulary",
    "WordModel": "models.word_model",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'phicap' has no attribute {name!r}")
    return getattr(import_module(f"phicap.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
