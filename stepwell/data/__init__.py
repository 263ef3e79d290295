"""Reading data. Only the `keras.datasets` sets and `custom` load TensorFlow."""

from stepwell.data.arrays import read_npz
from stepwell.data.custom import read_custom
from stepwell.data.dataset import Dataset
from stepwell.data.idx import read_idx_folder
from stepwell.data.images import read_images
from stepwell.data.named import TRAINING_ROWS, read_named
from stepwell.data.splits import held_out
from stepwell.errors import InputError
from stepwell.schema import data as schema


def count_training_rows(settings: schema.AnyData) -> int:
    """As `len(load(settings).train)`, but with no download and no TensorFlow."""
    if settings.name in TRAINING_ROWS and not settings.folds:
        return TRAINING_ROWS[settings.name] - held_out(
            settings.val_split, TRAINING_ROWS[settings.name]
        )
    return len(load(settings).train)


def load(settings: schema.AnyData) -> Dataset:
    try:
        match settings:
            case schema.NamedData():
                return read_named(settings)
            case schema.IdxData():
                return read_idx_folder(settings)
            case schema.ArraysData():
                return read_npz(settings)
            case schema.ImagesData():
                return read_images(settings)
            case schema.CustomData():
                return read_custom(settings)
            case schema.TableData():
                # pandas takes long to import.
                from stepwell.data.table import read_table

                return read_table(settings)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}") from error
