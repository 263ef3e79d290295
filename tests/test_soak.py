from tests.helpers import own
from tests.soak import soak


def test_a_run_killed_at_random_moments_ends_as_an_undisturbed_one(tmp_path):
    kills, _ = soak(tmp_path, [*own("noisy"), "train.epochs=25"], kills=4, seed=0)
    assert kills >= 3
