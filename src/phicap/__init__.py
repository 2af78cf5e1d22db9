"""Image captioning through phrases. `__all__` is the whole public Python API."""

from typing import TYPE_CHECKING

from phicap.errors import ImageError, PhicapError
from phicap.text.caption import Caption, Phrase, SubCaption

if TYPE_CHECKING:
    from phicap.runs.captioner import Captioner

__version__ = "0.1.0"
__all__ = [
    "Caption",
    "Captioner",
    "ImageError",
    "PhicapError",
    "Phrase",
    "SubCaption",
    "__version__",
]


def __getattr__(name: str) -> object:
    # Imported on first use: it brings torch, which `phicap --help` must not wait for.
    if name == "Captioner":
        from phicap.runs.captioner import Captioner

        return Captioner
    raise AttributeError(f"module 'phicap' has no attribute {name!r}")
