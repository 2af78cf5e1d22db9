"""Lists the members of a tar shard, and reads one of them."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from phicap.data.folders import is_image_name
from phicap.data.shards.members import DamagedShard, Member, digest_of, plain_name
from phicap.errors import first_line
from phicap.utils.limits import MAX_FILE_BYTES

TEXT_SUFFIXES = (".txt", ".caption")
RECORD_SUFFIX = ".json"
END_MARK = bytes(tarfile.BLOCKSIZE)


def list_tar(shard: Path) -> Iterator[Member]:
    """Yields a shard's photos, texts and JSON records, in their order."""
    taken: set[str] = set()
    for entry, content in tar_files(shard):
        is_photo = is_image_name(entry.name)
        if not (is_photo or entry.name.lower().endswith((*TEXT_SUFFIXES, RECORD_SUFFIX))):
            continue
        name = plain_name(entry.name)
        while name in taken:  # A tar file may hold one name several times.
            name = f"{entry.offset}/{name}"
        taken.add(name)
        digest = digest_of(content) if is_photo else None
        text = None if is_photo else content
        yield Member(name, entry.name, entry.offset_data, entry.size, digest, text)


def tar_files(shard: Path) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Yields each file that is not hidden, with its content."""
    try:
        with tarfile.open(shard) as archive:
            for entry in archive:
                if not entry.isfile() or PurePosixPath(entry.name).name.startswith("."):
                    continue
                if entry.size > MAX_FILE_BYTES:
                    raise tarfile.ReadError(f"{entry.name} takes {entry.size:,} bytes")
                file = archive.extractfile(entry)
                yield entry, file.read() if file else b""
            # At a header that is damaged or cut off, `tarfile` ends as if the file were whole.
            if _bytes_at(archive, archive.offset, len(END_MARK)) != END_MARK:
                raise tarfile.ReadError(f"no header at byte {archive.offset:,}")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        cause = first_line(error).rstrip(":")
        raise DamagedShard(shard, f"it is damaged or cut off ({cause})") from error
    except OSError as error:
        raise DamagedShard(shard, error.strerror or first_line(error)) from error


def read_from_tar(shard: Path, member: Member) -> bytes:
    with tarfile.open(shard) as archive:
        return _bytes_at(archive, member.offset, member.size)


def sample_key(name: str) -> str:
    """Returns what the files of one sample share: their names up to the first full stop."""
    folder, _, file = name.rpartition("/")
    return plain_name(f"{folder}/{file.partition('.')[0]}")


def _bytes_at(archive: tarfile.TarFile, offset: int, size: int) -> bytes:
    assert archive.fileobj
    archive.fileobj.seek(offset)
    return archive.fileobj.read(size)
