"""The files that captioning needs, and a zip file of them."""

import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from phicap.errors import PhicapError, first_line
from phicap.inputs.weights import checksum
from phicap.runs import folder as files
from phicap.runs.folder import RunFolder
from phicap.utils.files import cache_folder, cache_key, making_folder, replacing
from phicap.utils.limits import GB, MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_RUN_TEXT_BYTES

CARD = "README.md"  # The hub shows this name as the model card.
MODEL_FILES = (
    *(files.RECORD, files.CONFIG, files.VOCABULARY, files.WEIGHTS, files.ENCODER_WEIGHTS, CARD),
    *(files.NEIGHBOURS, files.REGRESSION, files.TRAINED_ON, files.IDENTITIES),
    *(files.PARENTS_REGRESSION, files.STYLE),
    *(f"{files.MEMBERS}/[0-9]*/{name}" for name in (files.CONFIG, files.WEIGHTS)),
    *(f"{files.SOURCE}/{name}" for name in (files.WEIGHTS, files.VOCABULARY, "photos.json")),
    *(f"{files.SOURCE}/{name}" for name in (files.TRAINED_ON, files.IDENTITIES)),
)
MOST_COMPRESSION = 100  # Weights hardly compress at all.
BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


def model_files(folder: Path) -> list[Path]:
    return [path.relative_to(folder) for name in MODEL_FILES for path in sorted(folder.glob(name))]


def copy_files(folder: Path, names: Iterable[Path], into: Path) -> None:
    for name in names:
        (into / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, into / name)


def pack(folder: Path, into: Path) -> None:
    with replacing(into) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in model_files(folder):
            archive.write(folder / name, name.as_posix())


def unpack(path: Path) -> Path:
    """Unpacks into the cache, once. Only a model's files are taken, so none lands elsewhere."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path)
            folder = cache_folder("runs") / cache_key(checksum(path, 64), path.name)
            if folder.exists():
                return folder
            with making_folder(folder) as scratch:
                for name, member in members.items():
                    (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                    # zipfile reads no more than a member declares, and checks its CRC.
                    with archive.open(member) as source, (scratch / name).open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                RunFolder(scratch).note(name=path.name)
    except BROKEN as error:
        raise PhicapError(f"{path} is damaged: {first_line(error)}. Copy it again.") from error
    return folder


def _members(archive: zipfile.ZipFile, path: Path) -> dict[str, zipfile.ZipInfo]:
    """Returns the files by their names in a run, without the name of a folder zipped by hand."""
    listed = {PurePosixPath(member.filename): member for member in archive.infolist()}
    if len(listed) > MAX_ARCHIVE_FILES:
        raise PhicapError(
            f"{path} holds {len(listed):,} files. The limit is {MAX_ARCHIVE_FILES:,}."
        )
    roots = sorted((x.parent for x in listed if x.name == files.RECORD), key=lambda x: len(x.parts))
    if not roots or any(not other.is_relative_to(roots[0]) for other in roots):
        raise PhicapError(f"{path} does not hold one model. `phicap export` writes such a file.")
    inside = {x.relative_to(roots[0]): y for x, y in listed.items() if x.is_relative_to(roots[0])}
    members = {
        str(name): member
        for name, member in inside.items()
        if any(("/" / name).match(f"/{pattern}") for pattern in MODEL_FILES)
        if "\\" not in str(name) and not name.is_absolute()
    }
    total = sum(member.file_size for member in members.values())
    texts = sum(y.file_size for x, y in members.items() if not x.endswith(".safetensors"))
    allowed = min(MAX_ARCHIVE_BYTES, MOST_COMPRESSION * path.stat().st_size)
    if total > allowed or texts > MAX_RUN_TEXT_BYTES:
        raise PhicapError(
            f"{path} would unpack to {total:,} bytes. The limit is {MAX_ARCHIVE_BYTES // GB} GB or "
            f"{MOST_COMPRESSION} times its own size, with {MAX_RUN_TEXT_BYTES:,} bytes of text."
        )
    return members
