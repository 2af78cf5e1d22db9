"""Holds back the signals that stop a job, until it has saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self

# These are Ctrl-C, a scheduler's or torchrun's stop, and submitit's warning of the time limit.
STOP_NAMES = ("SIGINT", "SIGTERM", "SIGUSR2")
STOPS = [getattr(signal, name) for name in STOP_NAMES if hasattr(signal, name)]


class HeldSignals:
    """Holds signals, then passes them to their earlier handlers, such as submitit's requeue."""

    def __init__(self) -> None:
        self.waiting: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOPS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        waiting = self.waiting
        self.waiting = []
        for number in waiting:
            signal.raise_signal(number)

    def pass_on(self) -> None:
        """Raises the held signals, and goes on holding if their handlers let the job live."""
        self.__exit__()
        self.__enter__()

    def _hold(self, number: int, _: FrameType | None) -> None:
        if number not in self.waiting:
            self.waiting.append(number)
        elif number == signal.SIGINT:  # A second Ctrl-C does not wait.
            self.waiting.clear()
            raise KeyboardInterrupt
