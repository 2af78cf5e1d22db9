import shutil
import signal

import pytest
from hypothesis import settings

import tests.composing  # noqa: F401
from tests.browser import visit  # noqa: F401
from tests.helpers import TINY, TINY_SWELL, run_cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background jobs start with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slow folders go first, so that the two workers end together."""
    items.sort(key=lambda item: item.path.parent.name not in ("cli", "training"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PHICAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_java(monkeypatch):
    """METEOR is slow to start."""
    monkeypatch.setenv("PATH", "")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PHICAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def tiny_run(private_cache, tmp_path_factory):
    """A finished phi-LSTM run. Tests that write to it take `run`, which is a copy."""
    path = tmp_path_factory.mktemp("trained") / "run"
    result = run_cli("train", *TINY, f"run_dir={path}")
    assert result.status == 0, result.err
    return path


@pytest.fixture(scope="session")
def swell_run(private_cache, tmp_path_factory):
    """A finished swell-shrink run. No test writes to it."""
    path = tmp_path_factory.mktemp("swelled") / "run"
    longer = [f"model.swell.{x}" for x in ("width=64", "epochs=12", "distinct=false")]
    result = run_cli("train", *TINY_SWELL, *longer, f"run_dir={path}")
    assert result.status == 0, result.err
    return path


@pytest.fixture(scope="session")
def attention_run(private_cache, tmp_path_factory):
    """A finished phi-LSTM with attention. No test writes to it."""
    path = tmp_path_factory.mktemp("attending") / "run"
    result = run_cli("train", *TINY, "model.attention=true", f"run_dir={path}")
    assert result.status == 0, result.err
    return path


@pytest.fixture
def run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "copied run")
