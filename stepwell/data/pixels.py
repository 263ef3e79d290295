"""The one way in which an image file becomes pixels."""

import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif")
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)

# Pillow refuses more than 179 million pixels, and warns at half of that, which cameras reach.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def why_unreadable(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return f"not one of {', '.join(FORMATS)}"
    return getattr(error, "strerror", None) or str(error)


def read_pixels(path: Path | IO[bytes], size: tuple[int, int] | None = None) -> np.ndarray:
    """Upright 8-bit RGB on a white background, stretched to `size` (height, width) if given."""
    with Image.open(path, formats=FORMATS) as stored:
        if size:
            # JPEG can decode at a fraction of its size, which is many times faster.
            stored.draft(None, (max(size),) * 2)
        image = _as_rgb(ImageOps.exif_transpose(stored) or stored)
    if size:
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips these to 255 where they need scaling.
        values = np.asarray(image)
        white = (
            1 if image.mode == "F" and values.max() <= 1 else 255 if image.mode == "F" else 65535
        )
        grey = np.clip(np.round(values * (255 / white)), 0, 255).astype(np.uint8)
        grey[values == image.info.get("transparency")] = 255
        image = Image.fromarray(grey)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
