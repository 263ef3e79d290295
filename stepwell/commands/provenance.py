"""What a run records about where it came from."""

import contextlib
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

LIBRARIES = ("stepwell", "tensorflow", "keras", "hydra-core", "numpy")


def provenance(command: list[str]) -> dict[str, Any]:
    return {
        "command": command,
        "working_directory": str(Path.cwd()),
        "git_commit": _git_commit(),
        "versions": {"python": platform.python_version()}
        | {name: _version(name) for name in LIBRARIES},
    }


def _version(library: str) -> str | None:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return None


def _git_commit() -> str | None:
    """The working directory's commit, with `-dirty` if tracked files have changed since."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, timeout=10, text=True
        ).strip()
    return None
