"""The photos that a new run learns from: which validation photos repeat them, and their record."""

import shutil
from functools import cached_property
from pathlib import Path

from phicap.data.table import Images
from phicap.pipelines.fingerprints import Fingerprints
from phicap.runs.folder import RunFolder
from phicap.runs.trained_on import TrainedOn
from phicap.utils.files import cache_key, replacing
from phicap.utils.kept import derived_key, kept_file, kept_json


class LearnedPhotos:
    """A large set's identities take a gigabyte to compare, so the results are kept in the cache."""

    def __init__(self, fingerprints: Fingerprints, inherited: TrainedOn | None) -> None:
        self._fingerprints = fingerprints
        self._inherited = inherited
        own = fingerprints.key(fingerprints.captions.splits["train"])
        parents = inherited and (cache_key(sorted(inherited.digests)), len(inherited.photos))
        self._key = derived_key("trained on", own, parents or "no parent")

    def settle(self, val_images: Images) -> list[bool]:
        """Says of each validation photo whether it is among them, and gets `write` ready."""
        key = derived_key("overlap", self._key, self._fingerprints.key(val_images))
        overlap = kept_json(key, lambda: self._fingerprints.trained_on(val_images, self._all))
        if self._key:
            self._kept_files()
            vars(self).pop("_all", None)
        return overlap

    def write(self, run: RunFolder) -> None:
        if not self._key:
            self._all.write(run)
            return
        for name, kept in self._kept_files().items():
            with replacing(run.path / name) as scratch:
                shutil.copyfile(kept, scratch)

    @cached_property
    def _all(self) -> TrainedOn:
        return TrainedOn.joined([self._fingerprints.of_training_images(), self._inherited])

    def _kept_files(self) -> dict[str, Path]:
        def kept(name: str) -> Path:
            return kept_file(
                f"{self._key}-{name}", lambda file: file.write(self._all.content(name))
            )

        return {name: kept(name) for name in kept_json(self._key, lambda: self._all.file_names)}
