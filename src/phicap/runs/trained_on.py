"""What a run keeps of its training photos, so that it can tell when it is scored on one."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from phicap.data.copies import found_among
from phicap.data.identity import IDENTITY, Identities, hex_digests, identify, no_identities
from phicap.errors import first_line
from phicap.runs.folder import IDENTITIES, TRAINED_ON, RunFolder
from phicap.utils.files import read_json, write_bytes
from phicap.utils.tensors import DAMAGE, read_tensors, tensors_as_bytes


@dataclass(frozen=True)
class TrainedOn:
    """Identifies a run's training photos, and holds no file name."""

    digests: frozenset[str] = frozenset()
    """These are of the photos' files, and of any features that were given for them."""
    photos: Identities = field(default_factory=no_identities)
    """These also find a photo that has been resized or saved again."""

    @classmethod
    def of_photos(cls, photos: Identities) -> "TrainedOn":
        return cls(frozenset(hex_digests(photos)) - {""}, photos[photos["kind"] > 0])

    @classmethod
    def joined(cls, parts: Iterable["TrainedOn | None"]) -> "TrainedOn":
        known = [cls(), *filter(None, parts)]
        digests = frozenset[str]().union(*(part.digests for part in known))
        return cls(digests, np.concatenate([part.photos for part in known]))

    @classmethod
    def read(cls, run: RunFolder) -> "TrainedOn | None":
        """Returns None for a run that has kept nothing."""
        if not (run.path / TRAINED_ON).exists():
            return None
        digests = read_json(run.path / TRAINED_ON)
        if not isinstance(digests, list) or not all(isinstance(each, str) for each in digests):
            raise run.damaged(TRAINED_ON, "it is not a list of digests")
        if not (run.path / IDENTITIES).exists():
            return cls(frozenset(digests))
        try:
            rows = read_tensors(run.path / IDENTITIES)[0]["identities"].numpy()
            return cls(frozenset(digests), rows.view(IDENTITY).ravel())
        except (*DAMAGE, KeyError) as error:
            raise run.damaged(IDENTITIES, first_line(error)) from error

    def has(self, paths: Sequence[Path], at_hand: Sequence[Path] = ()) -> list[bool]:
        """Says of each file whether it is one of the photos, or a copy of one.

        `at_hand` are files that may be the training photos themselves, for a closer comparison.
        """
        photos = identify(paths)
        is_copy = found_among(photos, self.photos, at_hand).tolist()
        both = zip(is_copy, hex_digests(photos), strict=True)
        return [found or digest in self.digests for found, digest in both]

    def write(self, run: RunFolder) -> None:
        for name in self.file_names:
            write_bytes(run.path / name, self.content(name))

    @property
    def file_names(self) -> list[str]:
        return [IDENTITIES, TRAINED_ON] if len(self.photos) else [TRAINED_ON]

    def content(self, file_name: str) -> bytes:
        """Each photo is written once, and the order says nothing of the data set's."""
        if file_name == TRAINED_ON:
            return (json.dumps(sorted(self.digests)) + "\n").encode()
        _, firsts = np.unique(hex_digests(self.photos), return_index=True)
        rows = self.photos[firsts].view(np.uint8).reshape(len(firsts), -1)
        return tensors_as_bytes({"identities": torch.from_numpy(rows)})
