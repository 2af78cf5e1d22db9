"""Photos are read from inside tar and Parquet shards, and a damaged shard costs only itself."""

import random
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from phicap.data.digests import photo_keys
from phicap.data.images import open_image
from phicap.data.shards import index
from phicap.data.shards.paths import allow_any_order, inside_shard, photo_exists, photos_of
from phicap.data.sources import load_captions
from phicap.errors import ImageError, PhicapError
from tests.helpers import make_config
from tests.shards import PER_SHARD, samples, write_files, write_loose, write_parquets, write_tars

both_forms = pytest.mark.parametrize("write", [write_tars, write_parquets])


def read(folder, *keys):
    return load_captions(make_config("data=custom", f"data.root={folder}", *keys).data)


def listed(captions):
    return {
        split: list(zip(x.names, x.references, strict=True)) for split, x in captions.splits.items()
    }


@both_forms
def test_shards_give_what_loose_files_give_and_no_photo_is_copied(write, empty_cache):
    loose, packed = read(write_loose()), read(write())
    assert listed(packed) == listed(loose)
    assert (photo_keys(packed.images.paths) == photo_keys(loose.images.paths)).all()
    for one, other in zip(packed.images, loose.images, strict=True):
        assert open_image(one.path).tobytes() == open_image(other.path).tobytes()
    files = (x for x in empty_cache.rglob("*") if x.is_file() and "scenes" not in x.parts)
    assert not any(samples()[0][1] in file.read_bytes() for file in files)


@both_forms
@pytest.mark.parametrize("is_prepared", [False, True])
def test_photos_can_be_read_in_any_order(write, is_prepared):
    paths = [photo for shard in sorted(write().iterdir()) for photo in photos_of(shard)]
    if is_prepared:
        allow_any_order(paths)
    pairs = list(zip(paths, samples(), strict=True))
    random.Random(0).shuffle(pairs)
    assert all(inside_shard(path).read() == photo for path, (_, photo, _) in pairs)


@both_forms
def test_a_damaged_shard_is_named_and_only_it_is_read_again(write, monkeypatch):
    shard = sorted(write().iterdir())[1]
    whole = shard.read_bytes()
    shard.write_bytes(whole[: len(whole) // 2])
    captions = read(shard.parent)
    assert len(captions.images) == len(samples()) - PER_SHARD
    assert any(shard.name in line and "left out" in line for line in captions.problems)

    opened = []
    for name in ("list_tar", "list_parquet"):
        real = getattr(index, name)
        monkeypatch.setattr(index, name, lambda x, real=real: opened.append(x.name) or real(x))
    shard.write_bytes(whole)
    assert len(read(shard.parent).images) == len(samples()) and opened == [shard.name]


@pytest.mark.parametrize("kept", [0, 100, 512, 1024, 1100, 2048, 2560])
def test_a_tar_file_that_is_cut_anywhere_never_passes_as_whole(kept):
    write_files("own/0.tar", [("a.jpg", b"a"), ("a.txt", b"A dog runs."), ("b.jpg", b"b")])
    Path("own/0.tar").write_bytes(Path("own/0.tar").read_bytes()[:kept])
    with pytest.raises(PhicapError, match=r"0\.tar as a tar file"):
        read("own")


def test_a_damaged_header_does_not_quietly_end_a_shard():
    shard = write_tars() / "00001.tar"
    content = bytearray(shard.read_bytes())
    header = content.index(b"0040.png")
    content[header : header + 200] = b"x" * 200
    shard.write_bytes(content)
    assert read("tars").damaged == (shard,)


def test_a_damaged_sample_costs_only_itself():
    good = [("a.jpg", b"a"), ("a.txt", b"A dog runs.")]
    bad = [("b.jpg", b"b"), ("b.txt", b"caf\xe9 au lait"), ("c.jpg", b"c"), ("c.json", b"{")]
    write_files("own/0.tar", [*bad, ("d.txt", b"A cat sits."), *good])
    captions = read("own")
    assert list(captions.images.names) == ["a.jpg"]
    (line,) = captions.problems
    assert "(3)" in line and all(f"0.tar, {key}" in line for key in "bcd")


def test_odd_names_stay_inside_their_shard_and_apart():
    names = ["../up.jpg", "/top.jpg", "./same.jpg", "same.jpg", "same.jpg", "dir/é \udce9.jpg"]
    write_files("own/0.tar", [(name, bytes([at])) for at, name in enumerate(names)])
    paths = photos_of(Path("own/0.tar"))
    assert all(path.resolve().is_relative_to(Path("own/0.tar").resolve()) for path in paths)
    assert [inside_shard(path).read() for path in paths] == [bytes([at]) for at in range(6)]


def test_a_path_that_leads_to_no_photo_is_no_photo():
    write_tars()
    Path("folder.tar").mkdir()
    Path("folder.tar/a.png").write_bytes(samples()[0][1])
    assert photo_exists("tars/00000.tar/0000.png") and open_image("folder.tar/a.png")
    assert not photo_exists("tars/00000.tar/0000.txt") and not photo_exists("tars/00000.tar/x.png")
    with pytest.raises(ImageError, match=r"00000\.tar/x\.png"):
        open_image("tars/00000.tar/x.png")


def test_rows_that_img2dataset_could_not_download_are_named_and_left_out():
    Path("own").mkdir()
    rows = [{"caption": z, "key": x[:4], "jpg": y} for x, y, z in samples()[:4]]
    rows[1]["jpg"] = None
    parquet.write_table(pyarrow.Table.from_pylist(rows[:2]), "own/00000.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(rows[2:]), "own/00001.parquet")
    captions = read("own")
    assert len(captions.images) == 3 and "00000.parquet, row 2" in captions.problems[0]


def test_an_empty_cell_of_other_bytes_costs_no_row():
    write_loose("own")
    Path("own/captions.csv").unlink()
    rows = [{"file": name, "caption": caption, "mask": None} for name, _, caption in samples()]
    rows[0]["mask"] = b"mask"
    parquet.write_table(pyarrow.Table.from_pylist(rows), "own/captions.parquet")
    assert len(read("own", "data.image_column=file").images) == len(rows)


def test_shards_are_indexed_alike_by_several_processes(monkeypatch):
    alone = listed(read(write_tars("one")))
    monkeypatch.setattr(index, "BYTES_WORTH_PROCESSES", 0)
    monkeypatch.setattr("phicap.utils.parallel.allowed_cpus", lambda: 2)
    (write_tars("two") / "00009.tar").write_bytes(b"no tar file")
    captions = read("two")
    assert listed(captions) == alone and captions.damaged == (Path("two/00009.tar"),)


@both_forms
def test_too_many_photos_are_refused(write, monkeypatch):
    folder = write()
    monkeypatch.setattr("phicap.utils.limits.MAX_PHOTOS", 30)
    with pytest.raises(PhicapError, match="more than 30 photos"):
        read(folder)
