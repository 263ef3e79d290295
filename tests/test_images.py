import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stepwell import data
from stepwell.config.job import Composer
from stepwell.data.pixels import read_pixels
from tests.helpers import COLOURS, photos


def load(*overrides):
    return data.load(Composer().job(overrides).settings.data)


def pictures(split):
    return {picture.tobytes() for picture in split.x[:]}


def test_photos_train(train):
    run = train(*photos("pics", each=30), "train.epochs=4")
    assert run.classes == list(COLOURS) and run.summary["metrics"]["val_accuracy"] == 1


def test_class_numbers_hold_where_a_split_lacks_a_class():
    photos("pics/Train")
    photos("pics/VALID", each=2, classes=["red"])
    found = load("data=images", "data.path=pics", "data.image_size=16")
    assert found.splits["val"].y.tolist() == [2, 2] and len(found.train) == 36


def test_adding_photos_moves_none_to_another_split():
    settings = [*photos("pics", each=30), "data.val_split=0.3"]
    before = load(*settings)
    photos("more", each=10, first=100)
    shutil.copytree("more", "pics", dirs_exist_ok=True)
    after = load(*settings)
    assert all(pictures(before.splits[s]) < pictures(after.splits[s]) for s in ("train", "val"))
    assert not pictures(after.train) & pictures(after.splits["val"])


def test_litter_is_passed_over_and_every_format_is_read():
    for suffix in (".webp", ".TIFF", ".bmp", ".gif", ".jpg"):
        photos("pics", each=1, suffix=suffix, first=len(suffix) * 100 + ord(suffix[1]))
    for litter in ("__MACOSX/red/1.png", "red/.ipynb_checkpoints/1.png", "red/._1.jpg", "a.txt"):
        Path("pics", litter).parent.mkdir(parents=True, exist_ok=True)
        Path("pics", litter).write_bytes(b"litter")
    found = load("data=images", "data.path=pics", "data.val_split=0")
    assert (found.classes, len(found.train), found.notes) == (list(COLOURS), 15, [])


def test_unreadable_images_are_named_and_many_are_refused(refused):
    settings = photos("pics")
    Path("pics/red/bad.jpg").write_bytes(b"no picture")
    assert "bad.jpg" in load(*settings).notes[0]
    for number in range(9):
        Path(f"pics/red/bad{number}.jpg").write_bytes(b"no picture")
    assert "10 of 46 images cannot be read" in refused(*settings)


def test_exif_rotation_is_followed():
    upright = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save("turned.png", exif=exif)
    np.testing.assert_array_equal(read_pixels(Path("turned.png")), upright)


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.fromarray(np.full((2, 2), 32896, np.uint16)), (128, 128, 128)),
        (Image.new("CMYK", (2, 2), (0, 255, 255, 0)), (255, 0, 0)),
        (Image.new("RGBA", (2, 2), (9, 9, 9, 0)), (255, 255, 255)),
        (Image.new("1", (2, 2), 1), (255, 255, 255)),
    ],
)
def test_every_colour_mode_becomes_rgb(image, colour):
    image.save("image.tif")
    assert tuple(read_pixels(Path("image.tif"))[0, 0]) == colour
