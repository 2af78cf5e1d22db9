"""Checks that a run's encoder is the one that made the features that the run was given.

Training from features needs no encoder, so the check waits until a photo is to be captioned.
"""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from phicap.data.captions import CaptionedImage
from phicap.data.digests import digest
from phicap.errors import ImageError, PhicapError
from phicap.inputs.encoders.base import Encoder
from phicap.inputs.feature_files.base import FeatureFile
from phicap.runs.folder import PROBE, RunFolder
from phicap.utils.files import read_json, write_json

PHOTOS = 4
# This limits the distance from the encoder's features to the given ones, as a share of their
# spread between photos. Unrelated features of the same spread would be at √2.
MOST_DISTANCE = 0.9

log = logging.getLogger(__name__)


class _Probe(BaseModel):
    photo: str
    digest: str | None
    features: list[FiniteFloat]


def save_probe(folder: RunFolder, images: Sequence[CaptionedImage], file: FeatureFile) -> None:
    """Keeps a few training photos' paths and given features, for `check_probe`."""
    places = list(range(0, len(images), max(1, len(images) // PHOTOS))[:PHOTOS])
    chosen = [images[place] for place in places]
    matrix, rows = file.table(images)
    probes = [
        {
            "photo": os.path.abspath(image.path),
            "digest": _digest(image.path),
            "features": row.tolist(),
        }
        for image, row in zip(chosen, matrix[rows[places]], strict=True)
    ]
    write_json(folder.path / PROBE, probes, indent=None)


def _probes(folder: RunFolder) -> list[_Probe]:
    try:
        return TypeAdapter(list[_Probe]).validate_python(read_json(folder.path / PROBE))
    except ValidationError as error:
        raise folder.damaged(PROBE, "it is not a list of photos and their features") from error


def check_probe(folder: RunFolder, encoder: Encoder) -> None:
    if not (folder.path / PROBE).exists():
        return
    probes = _probes(folder)
    if any(len(probe.features) != encoder.width for probe in probes):
        raise folder.damaged(PROBE, "its features have another width than the run's")
    given = []
    pixels = []
    for probe in probes:
        current_digest = _digest(Path(probe.photo))
        if current_digest and probe.digest in (None, current_digest):
            try:
                pixels.append(encoder.preprocess(probe.photo))
            except ImageError:
                continue
            given.append(probe.features)
    name = encoder.identity.name
    stored = torch.tensor(given)
    spread = (stored - stored.mean(dim=0)).norm()
    if len(given) < 2 or not spread:
        log.warning(
            "%s was trained on given features. Its photos are not here to check that %s made "
            "them; if another encoder did, these captions mean nothing.",
            folder.path,
            name,
        )
    elif (encoder.encode(pixels)[0] - stored).norm() > MOST_DISTANCE * spread:
        raise PhicapError(
            f"{folder.path} was trained on features that {name} does not make of the same photos, "
            "so it can score but not caption photos.\n"
            "To caption photos, train without data.features."
        )


def _digest(path: Path) -> str | None:
    found = digest(path)
    return found.hex() if found else None
