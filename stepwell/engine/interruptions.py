"""Signals and the time limit, which ask a run to save and stop at the next step."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

from stepwell.errors import Stopped
from stepwell.schema.values import seconds_in

OUT_OF_TIME = 75
SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class Interruptions:
    def __init__(self, time_limit: str | None, started: float) -> None:
        self.time_limit = time_limit
        self.deadline = started + seconds_in(time_limit) if time_limit else math.inf
        self.received: signal.Signals | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        # A signal that is ignored, as under nohup, stays ignored.
        heard = [s for s in SIGNALS if is_main and signal.getsignal(s) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._receive) for number in heard}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.received == number == signal.SIGINT:
            os._exit(128 + number)
        self.received = signal.Signals(number)

    def pending(self) -> Stopped | None:
        if self.received:
            return Stopped(f"interrupted by {self.received.name}", 128 + self.received)
        if time.monotonic() >= self.deadline:
            return Stopped(f"out of train.time_limit={self.time_limit}", OUT_OF_TIME)
        return None
