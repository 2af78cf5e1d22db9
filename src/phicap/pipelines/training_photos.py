"""Finding out which photos a finished run has learned from."""

from contextlib import suppress

from phicap.data.identity import hex_digests
from phicap.data.settings import DataSettings
from phicap.data.sources import load_captions
from phicap.errors import PhicapError
from phicap.models.registry import parse_model
from phicap.pipelines.fingerprints import Fingerprints
from phicap.runs.folder import SOURCE, RunFolder
from phicap.runs.shipped import SHIPPED
from phicap.runs.trained_on import TrainedOn
from phicap.utils.settings import parse_settings


def training_photos(run: RunFolder, data: DataSettings | None = None) -> TrainedOn | None:
    """Returns all that a run has learned from, or None if that is not known.

    Some stored runs have kept only digests, or nothing. Their photos are then looked for where
    they lay in training, and in `data`.
    """
    stored = TrainedOn.read(run)
    parts = [stored, TrainedOn.read(RunFolder(run.path / SOURCE))]
    if stored is None or not len(stored.photos):
        parts.append(_from_its_data(run, data, stored))
        if parent := SHIPPED.get(run.config()["init_from"]):
            parts.append(_inherited(TrainedOn.read(RunFolder(parent)), stored))
    return TrainedOn.joined(parts) if any(parts) else None


def _inherited(parents: TrainedOn | None, stored: TrainedOn | None) -> TrainedOn | None:
    """The shipped model may have learned from more photos since. The run's digests tell which."""
    if not (parents and stored):
        return parents
    is_inherited = [digest in stored.digests for digest in hex_digests(parents.photos)]
    return TrainedOn.of_photos(parents.photos[is_inherited])


def _from_its_data(
    run: RunFolder, data: DataSettings | None, stored: TrainedOn | None
) -> TrainedOn | None:
    if run.exported:
        return None
    config = run.config()
    own = parse_settings(DataSettings, config["data"], "data")
    for candidate in filter(None, (own, data)):
        with suppress(PhicapError):
            given = Fingerprints(load_captions(candidate), candidate, parse_model(config)[0])
            found = given.of_training_images()
            if stored:
                is_own = [digest in stored.digests for digest in hex_digests(found.photos)]
                if any(is_own):
                    return TrainedOn.of_photos(found.photos[is_own])
            elif run.record().get("data", {}).get("train") == given.captions.fingerprint("train"):
                return found
    return None
