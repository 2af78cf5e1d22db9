"""A large set's table comes from the cache, until any file that it was read from changes."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phicap.chunking.pair import Pair
from phicap.chunking.pair_table import PairTable, joined, packed
from phicap.data import sources
from phicap.data.shards import index
from phicap.data.shards.members import DamagedShard
from phicap.data.table import CaptionedImage, Images
from phicap.errors import PhicapError
from phicap.utils.files import cache_key, streamed_cache_key
from tests.helpers import make_config
from tests.shards import samples, write_loose, write_tars

TEXT = st.text(st.characters() | st.just("\udce9"), max_size=6)
IMAGE = st.builds(
    CaptionedImage,
    TEXT,
    TEXT.map(Path),
    st.lists(TEXT, max_size=3).map(tuple),
    st.none() | st.integers() | TEXT,
    st.none() | st.integers(),
    st.none() | TEXT,
)
PAIR = st.lists(st.lists(TEXT, min_size=1, max_size=3).map(tuple), max_size=4).map(tuple).map(Pair)


@given(st.lists(IMAGE, max_size=6), st.slices(6))
def test_a_view_of_the_table_is_like_a_list(images, part):
    view, expected = Images.of(images)[part], images[part]
    assert list(view) == expected
    assert list(view.texts) == [text for image in expected for text in image.captions]
    assert view.owners().tolist() == [at for at, x in enumerate(expected) for _ in x.captions]
    assert view.fingerprint() == cache_key([(x.name, x.captions) for x in expected])
    gone = {image.path for image in images[:2]}
    assert list(view.without(gone)) == [image for image in expected if image.path not in gone]


@given(st.lists(st.lists(PAIR, max_size=3), max_size=3))
def test_packed_pairs_come_back_as_they_were(blocks):
    assert list(PairTable(joined(map(packed, blocks))).pairs()) == [x for y in blocks for x in y]


@pytest.mark.parametrize("count", [0, 1, 4096, 4097, 9000])
def test_a_streamed_key_is_the_key_that_runs_have_stored(count):
    items = [(f"é{at}", ["a", "b"]) for at in range(count)]
    assert streamed_cache_key(iter(items)) == cache_key(items)


@pytest.fixture
def readings(monkeypatch, empty_cache):
    """Every set counts as large, and the list gets an entry each time that one is read."""
    samples()
    monkeypatch.setattr("phicap.data.stored.LEAST_STORED", 0)
    real, calls = sources.assemble, []

    def counting(listings, root, photos, settings, open_photos):
        calls.extend([root] if settings.is_custom else [])
        return real(listings, root, photos, settings, open_photos)

    monkeypatch.setattr(sources, "assemble", counting)
    return calls


def settings(*keys, root="loose"):
    return make_config("data=custom", f"data.root={root}", *keys).data


def read(*keys, root="loose"):
    return sources.load_captions(settings(*keys, root=root))


def test_jobs_that_start_together_read_once_from_any_folder(readings, monkeypatch):
    root = write_loose().absolute()
    data = settings()
    with ThreadPoolExecutor(4) as jobs:
        first, *others = jobs.map(sources.load_captions, [data] * 4)
    monkeypatch.chdir("/")
    assert all(other == first for other in [*others, read(root=root)])
    assert len(readings) == 1 and first.images[0].path.is_file()


def append(path, content=b"0000.png,Another caption of it.\n"):
    with open(path, "ab") as file:
        file.write(content)


CHANGES = {
    "a caption": lambda: append("loose/captions.csv"),
    "a photo": lambda: append("loose/0003.png", b"\0"),
    "a photo less": lambda: os.remove("loose/0003.png"),
    "a photo more": lambda: Path("loose/new.png").write_bytes(b"new"),
    "a list of names": lambda: Path("loose/train.txt").write_text("0001.png\n0002.png\n"),
    "a photo elsewhere": lambda: append("outside.png", b"\0"),
    "a missing photo that comes": lambda: Path("late.png").write_bytes(b"late"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("keys", [[], ["data.captions=captions.csv", "data.skip_missing=true"]])
def test_any_change_of_the_files_is_seen(readings, change, keys):
    write_loose()
    Path("outside.png").write_bytes(b"outside")
    for name in ("outside.png", "late.png"):
        append("loose/captions.csv", f"{Path(name).absolute()},It lies elsewhere.\n".encode())
    before = read(*keys)
    assert read(*keys).images.key == before.images.key and len(readings) == 1
    CHANGES[change]()
    assert read(*keys).images.key != before.images.key and len(readings) == 2


def test_another_setting_is_read_anew_but_a_run_below_the_root_changes_nothing(readings):
    write_loose()
    usual = read()
    Path("loose/run").mkdir()
    for name in ("run.json", "config.yaml", "../slurm-1.out"):
        Path("loose/run", name).write_text("{}")
    assert read() == usual and len(read("data.limit=3").images) == 9 and len(readings) == 1
    assert len(read("data.val_share=0.4").splits["val"]) > len(usual.splits["val"])


def test_a_shard_that_failed_only_once_is_not_lost_for_good(readings, monkeypatch):
    write_tars()
    real, failing = index.list_tar, {"00001.tar"}

    def flaky(shard):
        if shard.name in failing:
            raise DamagedShard(shard, "Input/output error")
        return real(shard)

    monkeypatch.setattr(index, "list_tar", flaky)
    assert read(root="tars").damaged and read(root="tars").damaged and len(readings) == 1
    failing.clear()
    assert len(read(root="tars").images) == len(samples())


def test_a_damaged_table_is_named(readings, empty_cache):
    write_loose()
    read()
    for file in (empty_cache / "tables").glob("*.arrow"):
        file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(PhicapError, match=r"\.arrow is damaged. It is only a cache"):
        read()
