"""One writer among several workers."""

import contextlib
import io
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from stepwell import console, startup
from stepwell.config.job import Job


@contextlib.contextmanager
def own_view(job: Job) -> Iterator[Job]:
    """The chief keeps the job. Each other worker gets a throwaway copy of the chief's folder."""
    startup.load_tensorflow()
    from stepwell.engine.replicas import cluster

    workers, folder, packed = cluster(), job.folder, io.BytesIO()
    if workers.is_chief:
        with zipfile.ZipFile(packed, "w") as archive:
            for path in (folder.config, folder.summary, *folder.checkpoints.glob("[0-9]*")):
                if path.exists():
                    archive.write(path, path.relative_to(folder.path))
    content = workers.broadcast(packed.getvalue())
    if workers.is_chief:
        yield job
        return
    console.say("Training with the chief, which shows and saves the results.")
    with tempfile.TemporaryDirectory() as scratch, console.silenced():
        zipfile.ZipFile(io.BytesIO(content)).extractall(scratch)
        yield job.moved_to(Path(scratch))
