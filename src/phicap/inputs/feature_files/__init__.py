"""Users' own features. Nothing here imports torch, so `phicap data` can check them."""

from pathlib import Path

from phicap.data.captions import CaptionSet
from phicap.inputs.feature_files.base import FeatureFile
from phicap.inputs.feature_files.mat import MatFile
from phicap.inputs.feature_files.npy import NpyFolder
from phicap.inputs.feature_files.npz import NpzFile


def open_features(path: Path, captions: CaptionSet) -> FeatureFile:
    """Opens a folder of `.npy` files, a `.mat` file, or else an `.npz` file."""
    if path.is_dir():
        return NpyFolder(path, captions)
    if path.suffix.lower() == ".mat":
        return MatFile(path, captions)
    return NpzFile(path, captions)
