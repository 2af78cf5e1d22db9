"""The same few photos and captions as loose files, as tar shards and as Parquet shards."""

import csv
import io
import tarfile
from pathlib import Path

import pyarrow
from pyarrow import parquet

from tests.helpers import few_scenes

PER_SHARD = 28


def samples():
    """Each has a name, a photo's bytes and a caption."""
    images = few_scenes().images
    return [(f"{n:04}.png", x.path.read_bytes(), x.captions[0]) for n, x in enumerate(images)]


def in_shards(listed):
    return enumerate(listed[at : at + PER_SHARD] for at in range(0, len(listed), PER_SHARD))


def write_files(path, files):
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_tars(folder="tars", listed=None):
    for number, part in in_shards(listed or samples()):
        files = []
        for name, photo, caption in part:
            files += [(name, photo), (f"{Path(name).stem}.txt", caption.encode())]
        write_files(f"{folder}/{number:05}.tar", files)
    return Path(folder)


def write_parquets(folder="parquets", listed=None):
    Path(folder).mkdir(exist_ok=True)
    for number, part in in_shards(listed or samples()):
        rows = [{"image": {"bytes": y, "path": x}, "caption": z} for x, y, z in part]
        table = pyarrow.Table.from_pylist(rows)
        parquet.write_table(table, f"{folder}/{number:04}.parquet", row_group_size=5)
    return Path(folder)


def write_loose(folder="loose", listed=None):
    Path(folder).mkdir(exist_ok=True)
    with Path(folder, "captions.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "caption"])
        for name, photo, caption in listed or samples():
            Path(folder, name).write_bytes(photo)
            table.writerow([name, caption])
    return Path(folder)
