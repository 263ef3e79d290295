import pytest

from tests.helpers import own, photos, shop, table
from tests.soak import soak

RUNS = {
    "arrays": lambda: own("noisy"),
    "photos": lambda: (*photos("pics", each=40), *own("noisy"), "augment=strong"),
    "kernels": lambda: ("train.kernels=true", "train.threads=2", "model.width=16"),
    "table": lambda: (*table(shop(1000)), "optimizer=adam_sparse"),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_killed_at_random_moments_ends_as_an_undisturbed_one(tmp_path, monkeypatch, name):
    # The kernels as users get them.
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "0")
    kills, _ = soak(tmp_path, [*RUNS[name](), "train.epochs=25"], kills=3, seed=0)
    assert kills >= 2
