"""Importing TensorFlow, without its start-up noise."""

import contextlib
import gc
import importlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import IO

from stepwell.errors import InputError

LOG_LINE = re.compile(rb"[IWE]\d{4} \d\d:|WARNING: All log messages before absl")


def load_tensorflow() -> None:
    # A column's name may hold a slash, and a layer's may not. The dict's keys are what counts.
    warnings.filterwarnings("ignore", "When providing `inputs` as a dict, all keys")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"
        if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
            importlib.import_module("keras")
        else:
            _import_quietly("keras")
    if (backend := sys.modules["keras"].backend.backend()) != "tensorflow":
        raise InputError(f"stepwell needs Keras on TensorFlow, but it was imported on {backend}")


@contextlib.contextmanager
def hushed() -> Iterator[IO[bytes]]:
    """Catch standard error in a file. C++ writes some lines before any log level applies."""
    with tempfile.TemporaryFile() as caught:
        stderr = os.dup(2)
        os.dup2(caught.fileno(), 2)
        try:
            yield caught
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


@contextlib.contextmanager
def _no_collecting() -> Iterator[None]:
    """TensorFlow's million objects live for good. Scanning them again and again takes seconds."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()


def _import_quietly(module: str) -> None:
    with hushed() as caught:
        with _no_collecting():
            importlib.import_module(module)
        caught.seek(0)
        others = [line for line in caught if not LOG_LINE.match(line)]
    os.write(2, b"".join(others))
