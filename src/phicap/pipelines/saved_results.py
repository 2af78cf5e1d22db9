"""Writes a run's captions and scores, without losing what an earlier `eval` saved of them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from phicap.errors import PhicapError
from phicap.metrics import WITHOUT_OVERLAP
from phicap.pipelines.overlap import Written
from phicap.runs.folder import RunFolder
from phicap.utils.files import read_json, write_json

Records = list[dict[str, Any]]
# These parts of a signature name scorers of the same keys, so one takes the other's place.
IMAGE_SCORERS = {"image_score", "clipscore"}

log = logging.getLogger(__name__)


def save_results(
    folder: RunFolder, name: str, written: Written, metrics: Mapping[str, Any]
) -> None:
    """Saves captions and scores. If the captions are saved already, their other scores stay."""
    records = results_records(written)
    metrics_file = folder.path / f"metrics-{name}.json"
    # Earlier files that are missing or damaged have nothing to keep.
    with suppress(PhicapError, LookupError, TypeError, AttributeError):
        earlier = read_json(folder.captions(name))
        if plain_records(earlier) == plain_records(records):
            metrics = _merged(read_json(metrics_file), metrics)
            if not any(written.alternatives):
                records = [old | new for old, new in zip(earlier, records, strict=True)]
    write_json(folder.captions(name), records)
    write_json(metrics_file, metrics)
    log.info("Wrote captions-%s.json and metrics-%s.json in %s.", name, name, folder.path)


def results_records(written: Written) -> Records:
    """Returns COCO's results format, with the further keys that `score` and `compare` read."""
    records: Records = []
    for index, (image, text) in enumerate(zip(written.images, written.texts, strict=True)):
        record: dict[str, Any] = {"image_id": image.image_id, "caption": text}
        if written.alternatives and written.alternatives[index]:
            record["alternatives"] = written.alternatives[index]
        if written.is_trained_on and written.is_trained_on[index]:
            record["trained_on"] = True
        records.append(record)
    return records


def plain_records(records: Records) -> Records:
    return [{"image_id": record["image_id"], "caption": record["caption"]} for record in records]


def _merged(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(now)
    for key, value in earlier.items():
        if merged.get(key) is None:
            merged[key] = value
        elif key in ("human", WITHOUT_OVERLAP) and isinstance(value, dict):
            merged[key] = _merged(value, now[key])
    if "signature" in now:
        merged["signature"] = _merged_signature(earlier["signature"], now["signature"])
    return merged


def _merged_signature(earlier: str, now: str) -> str:
    """Adds the parts that describe the scores which were kept."""
    stated = {part.partition(":")[0] for part in now.split("|")}
    if stated & IMAGE_SCORERS:
        stated |= IMAGE_SCORERS
    kept = [part for part in earlier.split("|") if part.partition(":")[0] not in stated]
    return "|".join([now, *kept])
