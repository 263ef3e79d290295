import numpy as np
import pytest

from stepwell.config.job import Composer
from stepwell.engine.augmentation import Augmenter
from tests.helpers import own

IMAGES = np.random.default_rng(0).integers(0, 256, (64, 12, 16, 3), np.uint8)


def augmented(*settings, images=IMAGES, step=0, seed=0):
    augment = Composer().job([f"augment.{setting}" for setting in settings]).settings.augment
    rows = np.arange(len(images))
    x, targets = Augmenter(augment, seed, images)(images, np.eye(len(rows), dtype="f"), rows, step)
    return x.numpy(), np.asarray(targets)


def test_flips_and_shifts_move_whole_pixels():
    x, _ = augmented("flip=true")
    np.testing.assert_array_equal(x[::2], IMAGES[::2])
    np.testing.assert_array_equal(x[1::2], IMAGES[1::2, :, ::-1])
    for moved, image in zip(augmented("shift=0.1")[0], IMAGES, strict=True):
        padded = np.pad(image, [(1, 1), (2, 2), (0, 0)], "edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, image.shape)
        assert (windows == moved).all(axis=(3, 4, 5)).any()


def test_a_turn_is_about_the_centre_and_within_its_limit():
    ramp = np.broadcast_to(np.arange(21.0)[:, None], (64, 21, 21, 1))
    x = augmented("rotate=20", images=ramp)[0][..., 0]
    np.testing.assert_allclose(x[:, 10, 10], 10, atol=1e-4)
    across, down = x[:, 10, 11] - 10, x[:, 11, 10] - 10
    np.testing.assert_allclose(np.hypot(across, down), 1, atol=1e-4)
    assert 17 < np.degrees(np.abs(np.arctan2(down, across))).max() <= 20.01


def test_a_crop_stays_inside_the_image():
    ramp = np.broadcast_to(np.arange(21.0)[:, None], (64, 21, 21, 1))
    steps = np.diff(augmented("crop=0.5", images=ramp)[0][:, 0, :, 0])
    assert np.ptp(steps, axis=1).max() < 1e-3 and 0.6 < steps.min() < 0.75


def test_saturation_leaves_grey_alone():
    grey = IMAGES[..., :1].repeat(3, axis=-1)
    np.testing.assert_allclose(augmented("color=1", images=grey)[0], grey, atol=0.01)
    assert not np.allclose(augmented("color=1")[0], IMAGES, atol=1)


@pytest.mark.parametrize("mix", ["mixup=1", "cutmix=1"])
def test_targets_are_mixed_as_the_pixels_are(mix):
    levels = np.arange(64.0)
    x, targets = augmented(mix, images=levels[:, None, None, None] * np.ones((12, 16, 3)))
    np.testing.assert_allclose(x.mean(axis=(1, 2, 3)), targets @ levels, atol=1e-3)
    assert targets.max() < 1


def test_draws_follow_the_seed_and_the_step():
    first, again, *others = (
        augmented("erase=0.5", **at)[0] for at in ({}, {}, {"seed": 1}, {"step": 1})
    )
    assert (first == again).all() and all((first != other).any() for other in others)
    assert 20 < (first != IMAGES).any(axis=(1, 2, 3)).sum() < 44


def test_only_training_rows_are_augmented_and_the_saved_model_is_plain(train):
    still = (*own("linear"), "optimizer.lr=1e-30")
    plain, varied = train(*still), train(*still, "augment=strong")
    assert varied.column("val_loss") == plain.column("val_loss")
    assert varied.column("loss") != plain.column("loss")
    assert len(varied.model().layers) == len(plain.model().layers)
