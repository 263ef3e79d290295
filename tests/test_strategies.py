import json
import os
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import COMMAND, Run, callback, ids, own

# 1,617 rows leave a last batch of one, which the second replica has no part in.
CLIPPED = ("optimizer=sgd", "optimizer.lr=0.1", "train.clip_norm=0.5", "train.batch_size=101")


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_two_devices_end_at_one_devices_weights(train, kind):
    sparse = (*ids(), *own("embedded"), "optimizer=adam_sparse", "train.accumulate=2")
    settings = (*own("regularised"), *CLIPPED) if kind == "dense" else sparse
    one, two = train(*settings), train(*settings, "train.strategy=mirrored")
    assert "2 replicas" in two.text
    np.testing.assert_allclose(two.weights(), one.weights(), atol=1e-5)
    assert two.column("loss") == pytest.approx(one.column("loss"), rel=1e-5)


def test_batch_norm_and_dropout_repeat_exactly_on_two_devices(train):
    first, second = (train(*own("noisy"), "train.strategy=mirrored") for _ in range(2))
    np.testing.assert_array_equal(first.weights(), second.weights())


def on_two_workers(*arguments, fates=("none", "none")):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    workers = []
    for index, fate in enumerate(fates):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = os.environ | {"TF_CONFIG": config, "FATE": fate}
        workers.append(subprocess.Popen([*COMMAND, *arguments], env=environment))
    try:
        return [worker.wait(timeout=150) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def test_two_workers_resume_after_one_dies_and_end_at_one_workers_weights(train):
    settings = [*own("small"), *CLIPPED, "train.epochs=4"]
    shared = ["train.strategy=multi_worker", *callback("Fate", fate="none"), "hydra.run.dir=shared"]
    chief, other = on_two_workers("train", *settings, *shared, fates=("none", "kill"))
    run = Run(Path("shared"))
    assert (chief, other) == (1, -9) and run.column("epoch") == [1, 2]
    assert on_two_workers("resume", "shared") == [0, 0]
    np.testing.assert_allclose(run.weights(), train(*settings).weights(), atol=1e-5)
    assert run.column("epoch") == [1, 2, 3, 4] and len(run.summary["resumes"]) == 1
