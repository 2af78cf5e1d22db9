"""Real processes for tests, forked from one that has imported torch, so that they start at once."""

import multiprocessing
import os
import signal
import socket
import sys
import uuid
from pathlib import Path
from unittest.mock import patch

import torch

from phicap.cli.main import main
from phicap.training import loop

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *("phicap.pipelines.train", "phicap.cli.main", "phicap.cli.train", "phicap.launch.sweep"),
        *("torch.utils.tensorboard", "torch._dynamo", "pytest"),
        *("phicap.models.phi_lstm.model", "phicap.models.swell_shrink.shrink", "tests.helpers"),
        *("phicap.launch.inherit", "phicap.decoding.consensus", "hypothesis"),
    ]
)
SECONDS = 300


class Process:
    def __init__(self, work, *arguments, **variables):
        self._log = Path(f"{uuid.uuid4().hex}.log").absolute()
        variables = {**os.environ, "PATH": "", **{x: str(y) for x, y in variables.items()}}
        self.process = CONTEXT.Process(target=_run, args=(work, arguments, variables, self._log))
        self.process.start()

    def wait(self, seconds=SECONDS):
        """Its status. It is killed if it lives longer."""
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        return self.process.exitcode

    def succeed(self):
        assert self.wait() == 0, self.output
        return self.output

    @property
    def output(self):
        return self._log.read_text()


def command(*arguments, **variables):
    return Process(main, list(map(str, arguments)), **variables)


def as_ranks(count, work, *arguments, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables |= {"WORLD_SIZE": count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    return [Process(work, *arguments, RANK=x, LOCAL_RANK=x, **variables) for x in range(count)]


def signalled(arguments, step, number=signal.SIGTERM, rank=0):
    """Runs a command that gets a signal in the middle of that step of this process."""
    real, steps = loop.train_step, iter(range(1, 10**9))

    def stepping(*given):
        if next(steps) == step and int(os.environ.get("RANK", 0)) == rank:
            os.kill(os.getpid(), number)
        return real(*given)

    with patch.object(loop, "train_step", stepping):
        return main(arguments)


def _run(work, arguments, variables, log):
    os.environ.clear()
    os.environ.update(variables)
    file = os.open(log, os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(file, stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)
    sys.exit(work(*arguments))
