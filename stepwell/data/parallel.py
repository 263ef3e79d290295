"""Working ahead in threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import joblib

T = TypeVar("T")


def in_threads(function: Callable[..., T], *columns: Iterable[Any], ahead: int = 64) -> Iterator[T]:
    """As `Executor.map`, which before Python 3.14 takes all of its input at once."""
    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        for arguments in zip(*columns, strict=True):
            waiting.append(pool.submit(function, *arguments))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
