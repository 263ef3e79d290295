"""Random changes to a batch of training images: a pure function of the seed and the step."""

import math

import numpy as np
import tensorflow as tf

from stepwell.schema.augment import Augment

DRAWS = (
    *("flip_vertical", "crop", "aspect", "crop_x", "crop_y", "shift_x", "shift_y", "zoom"),
    *("rotate", "shear", "brightness", "contrast", "color", "erase", "area", "box_x", "box_y"),
)
LUMA = (0.299, 0.587, 0.114)
WIDEST_CROP = math.log(4 / 3)
Draws = dict[str, tf.Tensor]


class Augmenter:
    def __init__(self, settings: Augment, seed: int, sample: np.ndarray) -> None:
        self.settings, self.seed = settings, seed
        self.shape = sample.shape[1:]
        self.height, self.width, self.channels = (*self.shape, 1)[:3]
        self.black, self.white = float(min(sample.min(), 0)), float(sample.max())
        self.fill = float(sample[:1000].mean())

    def __call__(
        self, x: tf.Tensor, targets: tf.Tensor, turns: tf.Tensor, step: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`turns` is each row's number plus the epoch's. An odd one is mirrored."""
        settings = self.settings
        seeds = tf.random.split(tf.stack([np.int64(self.seed), tf.cast(step, tf.int64)]), 3)
        table = tf.random.stateless_uniform((len(DRAWS), tf.shape(x)[0]), seeds[0], -1, 1)
        draws = dict(zip(DRAWS, tf.unstack(table, len(DRAWS)), strict=True))
        x = tf.reshape(x, (-1, self.height, self.width, self.channels))
        x = self._warp(tf.cast(x, tf.float32), draws, turns)
        if settings.brightness or settings.contrast or settings.color:
            x = self._recolour(x, draws)
        if settings.erase:
            is_chosen = tf.cast((draws["erase"] + 1) / 2 < settings.erase, tf.float32)
            area = is_chosen * (0.135 + 0.115 * draws["area"])
            x = tf.where(self._boxes(area, draws["box_x"], draws["box_y"]), self.fill, x)
        if settings.mixup or settings.cutmix:
            x, targets = self._mix(x, targets, seeds[1], seeds[2])
        return tf.reshape(x, (-1, *self.shape)), targets

    def _warp(self, x: tf.Tensor, draws: Draws, turns: tf.Tensor) -> tf.Tensor:
        """Every change of geometry is one matrix, from an output pixel to its source."""
        s = self.settings
        resamples = s.crop or s.zoom or s.rotate or s.shear
        if not (resamples or s.shift or s.flip or s.flip_vertical):
            return x
        area = 1 - s.crop * (draws["crop"] + 1) / 2
        stretch = tf.exp(draws["aspect"] * tf.minimum(-tf.math.log(area), WIDEST_CROP) / 2)
        kept_x, kept_y = tf.sqrt(area) * stretch, tf.sqrt(area) / stretch
        zoom = 1 + s.zoom * draws["zoom"]
        scale_x = kept_x * zoom * (1 - 2 * tf.cast(turns % 2, tf.float32) * s.flip)
        scale_y = (
            kept_y * zoom * tf.where((draws["flip_vertical"] > 0) & s.flip_vertical, -1.0, 1.0)
        )
        turn = math.radians(s.rotate) * draws["rotate"]
        cos, sin, slant = tf.cos(turn), tf.sin(turn), tf.tan(math.radians(s.shear) * draws["shear"])
        middle_x, middle_y = (self.width - 1) / 2, (self.height - 1) / 2

        def row(a: tf.Tensor, b: tf.Tensor, axis: str, kept: tf.Tensor) -> list[tf.Tensor]:
            side = self.width if axis == "x" else self.height
            reach = round(s.shift * side) + 0.499
            move = tf.round(reach * draws[f"shift_{axis}"])
            move += (1 - kept) * (side - 1) / 2 * draws[f"crop_{axis}"]
            return [a, b, (side - 1) / 2 + move - a * middle_x - b * middle_y]

        matrix = row(cos * scale_x, (cos * slant - sin) * scale_y, "x", kept_x)
        matrix += row(sin * scale_x, (sin * slant + cos) * scale_y, "y", kept_y)
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=tf.pad(tf.stack(matrix, axis=1), [[0, 0], [0, 2]]),
            output_shape=(self.height, self.width),
            fill_value=0.0,
            interpolation="BILINEAR" if resamples else "NEAREST",
            fill_mode="NEAREST",
        )

    def _recolour(self, x: tf.Tensor, draws: Draws) -> tf.Tensor:
        """Saturation, contrast and brightness are together one affine map of each pixel."""
        s, channels = self.settings, self.channels
        color, contrast, brightness = (
            1 + getattr(s, name) * draws[name][:, None, None]
            for name in ("color", "contrast", "brightness")
        )
        pixels = tf.reshape(x, (-1, self.height * self.width, channels))
        mean = tf.reduce_mean(pixels, axis=(1, 2), keepdims=True)
        offset = brightness * (1 - contrast) * mean + (1 - brightness) * self.black
        if s.color and channels == 3:
            grey = tf.constant(LUMA)[:, None]
            pixels @= brightness * contrast * (color * tf.eye(3) + (1 - color) * grey)
        else:
            pixels *= brightness * contrast
        return tf.reshape(tf.clip_by_value(pixels + offset, self.black, self.white), tf.shape(x))

    def _boxes(self, area: tf.Tensor, at_x: tf.Tensor, at_y: tf.Tensor) -> tf.Tensor:
        """For each image a mask of one rectangle, which covers `area` of it."""
        half = tf.sqrt(area)[:, None]

        def inside(side: int, at: tf.Tensor) -> tf.Tensor:
            centres = (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1
            return tf.abs(centres - at[:, None] * (1 - half)) < half

        rows, columns = inside(self.height, at_y), inside(self.width, at_x)
        return rows[:, :, None, None] & columns[:, None, :, None]

    def _mix(
        self, x: tf.Tensor, targets: tf.Tensor, seed: tf.Tensor, share_seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Each image is mixed with the one before it, and so are its targets."""
        s = self.settings
        coin, at_x, at_y = tf.unstack(tf.random.stateless_uniform((3, 1), seed, -1, 1))
        cuts = coin[0] > 0 if s.mixup and s.cutmix else tf.constant(bool(s.cutmix))
        alpha = tf.where(cuts, float(s.cutmix), float(s.mixup))
        gammas = tf.random.stateless_gamma((2,), share_seed, alpha)
        share = gammas[0] / tf.reduce_sum(gammas)
        box = tf.cast(self._boxes(share[None], at_x, at_y), tf.float32)
        mask = tf.where(cuts, box, share)
        # A box is whole pixels, so its own area counts.
        share = tf.reduce_mean(mask)
        return x + mask * (tf.roll(x, 1, 0) - x), targets + share * (
            tf.roll(targets, 1, 0) - targets
        )
