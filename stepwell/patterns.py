"""Picking weights by name."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

BIASES_AND_NORMS = ("bias", "gamma", "beta", "scale")


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a shell-style pattern fits whole parts of a path such as `backbone/conv1/kernel`."""
    return any(fnmatchcase(f"/{path}/", f"*/{pattern.strip('/')}/*") for pattern in patterns)
