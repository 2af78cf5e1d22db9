import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker
from tests.helpers import make_config

CAPTIONS = ["a brown dog runs on the beach", "two children play in a park"]
KILLED_WHILE_CHUNKING = f"""
import os, signal
from phicap.chunking.cache import cached_pairs
from phicap.chunking.chunkers.base import load_chunker
from phicap.launch.overrides import compose_config
from phicap.pipelines.config import Config

chunker = load_chunker(Config.parse(compose_config([])).chunker)
chunker.chunk = lambda captions: os.kill(os.getpid(), signal.SIGKILL)
cached_pairs(chunker, {CAPTIONS})
"""


def test_jobs_that_start_together_chunk_once(empty_cache, monkeypatch):
    chunker = load_chunker(make_config().chunker)
    chunk, calls = chunker.chunk, []

    def slowly(captions):
        calls.append(captions)
        time.sleep(0.3)  # So that the others find the entry missing.
        return chunk(captions)

    monkeypatch.setattr(chunker, "chunk", slowly)
    with ThreadPoolExecutor(8) as jobs:
        results = list(jobs.map(lambda _: cached_pairs(chunker, CAPTIONS), range(8)))
    assert calls == [CAPTIONS]
    assert results == [chunk(CAPTIONS)] * 8


def test_a_killed_job_blocks_no_other(empty_cache):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_CHUNKING], check=False)
    assert killed.returncode == -9
    chunker = load_chunker(make_config().chunker)
    assert cached_pairs(chunker, CAPTIONS) == chunker.chunk(CAPTIONS)
