import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from stepwell.data import photo_cache
from stepwell.data.pixels import read_pixels
from tests.helpers import COLOURS, load, photos, write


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


def test_photos_are_decoded_once_and_again_only_when_they_change(monkeypatch):
    settings, decoded = [*photos("pics"), "data.val_split=0"], []
    first = load(*settings)
    monkeypatch.setattr(
        photo_cache, "read_pixels", lambda *given: decoded.append(1) or read_pixels(*given)
    )
    assert load(*settings).fingerprint() == first.fingerprint() and not decoded
    Image.new("RGB", (9, 9), "white").save("pics/blue/0.png")
    changed = load(*settings)
    assert len(decoded) == 1 and changed.fingerprint() != first.fingerprint()
    assert changed.train.x[:1].min() == 255 > first.train.x[:1].min()
    np.testing.assert_array_equal(changed.train.x[1:], first.train.x[1:])
    assert len(list(Path(".cache").rglob("*.rgb"))) == 1


def test_a_file_in_two_splits_is_reported_and_not_scored():
    photos("pics/train")
    photos("pics/test", each=2)
    shutil.copy("pics/train/red/3.png", "pics/test/red/copy.png")
    found = load("data=images", "data.path=pics", "data.val_split=0")
    assert len(found.splits["test"]) == 6 and "copy.png" in found.notes[0]


def test_nested_folders_are_pointed_out_and_can_name_the_class_or_group():
    for outer in ("a", "b"):
        photos(f"pics/{outer}", each=4)
    settings = ["data=images", "data.path=pics", "data.image_size=8"]
    outer = load(*settings)
    assert outer.classes == ["a", "b"] and "data.class_level=innermost" in outer.notes[0]
    assert load(*settings, "data.class_level=innermost").classes == list(COLOURS)
    assert np.all(np.bincount(load(*settings, "data.group=folder").splits["val"].y) % 4 == 0)


def test_a_csv_of_paths_and_labels_equals_the_folders():
    settings = photos("pics")
    paths = sorted(path.relative_to("pics") for path in Path("pics").rglob("*.png"))
    write("pics/list.csv", "File;Label\n" + "".join(f"{p};{p.parent}\n" for p in paths))
    assert load(*settings, "data.path=pics/list.csv").fingerprint() == load(*settings).fingerprint()


def test_folds_validate_on_each_photo_once():
    settings = [*photos("pics"), "data.folds=3"]
    folds = [pictures(load(*settings, f"data.fold={n}").splits["val"]) for n in range(3)]
    assert sum(map(len, folds)) == len(set.union(*folds)) == 36


def test_streaming_trains_as_memory_does(train):
    settings = [*photos("pics"), "train.batch_size=8"]
    splits = load(*settings).splits
    named = {f"x_{n}": s.x[:] for n, s in splits.items()} | {
        f"y_{n}": s.y for n, s in splits.items()
    }
    np.savez("same.npz", **named)
    in_memory = train(
        "data=arrays", "data.path=same.npz", "model=cnn", "augment=light", settings[-1]
    )
    np.testing.assert_array_equal(train(*settings).weights(), in_memory.weights())


def test_inspect_counts_the_classes_and_draws_samples(stepwell):
    found = json.loads(stepwell("inspect", *photos("pics"), "--json", "-o", "sheet.png").out)
    assert [row["train"] + row["val"] for row in found["classes"]] == [12, 12, 12]
    assert Image.open("sheet.png").size == (8 * 132, 8 * 132)
