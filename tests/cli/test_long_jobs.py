"""`caption` and `check` read shards, share their work among ranks, and go on after a kill."""

import os
import signal
from pathlib import Path

import pytest

from phicap.cli import caption
from phicap.cli.main import main
from phicap.pipelines import verdicts
from tests import processes
from tests.checking.fake_detector import FakeChecker
from tests.helpers import run_cli
from tests.shards import PER_SHARD, samples, write_loose, write_parquets, write_tars

both_forms = pytest.mark.parametrize("write", [write_tars, write_parquets])


def texts(result):
    return [line["caption"] for line in result.lines]


@both_forms
def test_shards_are_captioned_as_loose_photos_are_and_the_table_reads_back(write, tiny_run):
    expected = texts(run_cli("caption", write_loose(), "--run", tiny_run, "--json"))
    arguments = ["caption", write(), "--run", tiny_run, "--json", "--output", "out.csv"]
    assert texts(run_cli(*arguments)) == expected
    assert run_cli(*arguments).out == ""
    (described,) = run_cli("data", "data=custom", "data.root=out.csv", "--json").lines
    assert sum(split["images"] for split in described["splits"].values()) == len(expected)
    assert not any("missing" in line or "unreadable" in line for line in described["problems"])


@both_forms
def test_a_rerun_captions_only_the_shard_that_had_failed(write, tiny_run):
    shard = sorted(write().iterdir())[1]
    whole = shard.read_bytes()
    shard.write_bytes(whole[:5000])
    arguments = ["caption", shard.parent, "--run", tiny_run, "--json", "--output", "out.jsonl"]
    first = run_cli(*arguments)
    assert first.status == 1 and str(shard) in first.err
    shard.write_bytes(whole)
    second = run_cli(*arguments)
    assert second.status == 0 and len(second.lines) == PER_SHARD
    assert all(line["image"].startswith(f"{shard}/") for line in second.lines)


def test_a_shard_gets_no_sidecars(tiny_run):
    result = run_cli("caption", write_tars() / "00000.tar", "--run", tiny_run, "--sidecars")
    assert result.status == 2 and "Use --output FILE" in result.err


def killed_after(count, arguments):
    real, done = caption._show_and_save, iter(range(1, 10**9))

    def saving(*given):
        real(*given)
        if next(done) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    caption._show_and_save = saving
    return main(arguments)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_kill_loses_no_caption_unless_the_table_is_deleted(tiny_run, is_deleted):
    arguments = ["caption", str(write_tars()), "--run", str(tiny_run), "--json", "--output"]
    run_cli(*arguments, "whole.csv")
    assert processes.Process(killed_after, 30, [*arguments, "out.csv"]).wait() == -signal.SIGKILL
    if is_deleted:
        os.remove("out.csv")
    assert len(run_cli(*arguments, "out.csv").lines) == len(samples()) - (0 if is_deleted else 30)
    assert Path("out.csv").read_text() == Path("whole.csv").read_text()


def test_ranks_write_the_table_that_one_process_writes(tiny_run):
    listed = samples()
    listed[20] = listed[20][0], b"no photo", listed[20][2]
    arguments = ["caption", str(write_tars(listed=listed)), "--run", str(tiny_run), "--output"]
    assert run_cli(*arguments, "one.csv").status == 1
    first, *others = processes.as_ranks(3, main, [*arguments, "three.csv"])
    assert [rank.wait() for rank in (first, *others)] == [1, 0, 0], first.output
    assert Path("three.csv").read_text() == Path("one.csv").read_text()
    assert "0020.png" in first.output and not any(".png" in rank.output for rank in others)


class CountingChecker(FakeChecker):
    checked = 0

    def check(self, *arguments, **options):
        self.checked += 1
        return super().check(*arguments, **options)


def use_checker(patch, many_photos=10**6):
    checker = CountingChecker()
    checker.eyes.matcher = None
    patch.setattr(verdicts, "_checker", lambda _: checker)
    patch.setattr(verdicts, "FEW_PHOTOS", 10**6)
    patch.setattr(verdicts, "MANY_PHOTOS", many_photos)
    patch.setattr(verdicts, "CAPTIONS_PER_BATCH", 10)
    patch.setattr("phicap.checking.verdict_cache.encoder_key", lambda _: "fake")
    return checker


def with_a_dog():
    """The fake checker finds no dog."""
    return [(x, y, "a pink dog" if at % 3 else z) for at, (x, y, z) in enumerate(samples())]


@both_forms
def test_a_long_check_keeps_its_verdicts_and_tries_only_what_failed(
    write, monkeypatch, empty_cache
):
    folder = write(listed=with_a_dog())
    use_checker(monkeypatch)
    expected = run_cli("check", folder, "--json", "--mend").lines
    assert len(expected) == len(samples())

    checker = use_checker(monkeypatch, many_photos=5)
    real = verdicts.open_reduced

    def flaky(source, side):
        return real(b"" if source.name == "0013.png" else source, side)

    with monkeypatch.context() as patch:
        patch.setattr(verdicts, "open_reduced", flaky)
        assert run_cli("check", folder, "--json", "--mend").status == 1
    before = checker.checked
    assert run_cli("check", folder, "--json", "--mend").lines == expected
    assert 0 < checker.checked - before < 5
    stricter = run_cli("check", folder, "--json", "--mend", "--threshold", "1").lines
    assert not any(line["supported"] for line in stricter)


@both_forms
@pytest.mark.parametrize("names_the_folder", [False, True])
def test_a_check_that_leaves_out_a_shard_is_no_full_success(write, names_the_folder, monkeypatch):
    use_checker(monkeypatch)
    first, second, _ = sorted(write().iterdir())
    second.write_bytes(second.read_bytes()[:5000])
    result = run_cli("check", first.parent if names_the_folder else first, "--json")
    assert result.status == 1 and str(second) in result.err
    assert len(result.lines) == len(samples()) - PER_SHARD


def check_as_rank(arguments):
    with pytest.MonkeyPatch.context() as patch:
        checker = use_checker(patch)
        status = main(arguments)
    print(f"checked {checker.checked}", flush=True)
    return status


def test_ranks_share_a_check_and_clean_the_shards_as_one_process_does(monkeypatch, empty_cache):
    folder = str(write_tars(listed=with_a_dog()))
    use_checker(monkeypatch)
    assert run_cli("check", folder, "--output", "one").status == 0
    ranks = processes.as_ranks(2, check_as_rank, ["check", folder, "--output", "two"])
    assert [rank.succeed().split()[-1] for rank in ranks] == ["44", "40"]
    for shard in Path(folder).iterdir():
        cleaned = Path("one", shard.name).read_bytes()
        assert Path("two", shard.name).read_bytes() == cleaned and b"dog" not in cleaned
