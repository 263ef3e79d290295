from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stepwell.schema.values import (
    CodeReference,
    CountFromZero,
    ExistingPath,
    Number,
    OneOrMore,
    Section,
    Seed,
    ShareBelowOne,
    one_of,
)

Task = Annotated[str, one_of("auto", "classification", "regression")]
# A column may be named 2024.
Name = Annotated[str, BeforeValidator(lambda given: str(given) if type(given) is int else given)]
Names = Annotated[list[Name], OneOrMore]


class Data(Section):
    name: str
    val_split: ShareBelowOne
    """The share held out for validation, where the data brings no such split."""
    test_split: ShareBelowOne
    """The share held out for the final test, where the data brings no such split."""
    split_seed: Seed
    """Seeds the split alone, so that runs with different `seed` compare."""
    folds: Annotated[int | None, Number(at_least=2, at_most=1000, whole=True, also=(None,))]
    """Cut the rows into this many folds, one of which takes the place of `val_split`."""
    fold: CountFromZero
    """The fold to validate on, from 0."""
    normalize: Annotated[str, one_of("standard", "unit", "none")]
    """`standard`: zero mean and unit variance. `unit`: from 0 to 1. `none`: values as they are."""

    @model_validator(mode="after")
    def _leave_training_rows(self) -> Self:
        if self.val_split + self.test_split >= 1:
            raise ValueError(
                f"data.val_split ({self.val_split}) and data.test_split ({self.test_split}) "
                "leave no rows to train on"
            )
        if self.fold >= (self.folds or 1):
            raise ValueError(
                f"data.fold={self.fold} needs data.folds={self.fold + 1} or more. "
                "Folds count from 0."
            )
        return self


class NamedData(Data):
    name: Literal["digits", "mnist", "fashion_mnist", "cifar10", "cifar100"]


class IdxData(Data):
    name: Literal["idx"]
    path: ExistingPath
    """A folder of MNIST-format files, gzipped or not."""


class ArraysData(Data):
    name: Literal["arrays"]
    path: ExistingPath
    """An `.npz` file with `x_train` and `y_train`, and optionally `*_val` and `*_test`."""
    task: Task
    """`auto` tells from the targets."""


class ImagesData(Data):
    name: Literal["images"]
    path: ExistingPath
    """A folder of class folders, or of split folders that hold them; or a CSV file."""
    image_size: Annotated[
        list[Annotated[int, Number(at_least=1, at_most=4096, whole=True)]],
        OneOrMore,
        Field(min_length=1, max_length=2),
    ]
    """The side in pixels, or `[height,width]`."""
    class_level: Annotated[str, one_of("first", "innermost")]
    """Where folders nest, the one that names the class."""
    target: Name | None
    """A CSV file's column of labels, where that is not plain."""
    group: Name | None
    """A CSV file's column, or `folder`. Photos that share its value stay in one split."""

    @property
    def size(self) -> tuple[int, int]:
        return self.image_size[0], self.image_size[-1]


class TableData(Data):
    name: Literal["table"]
    path: ExistingPath
    """A CSV, TSV, Parquet or xlsx file."""
    target: Name
    """The column to predict."""
    task: Task
    """`auto` tells from the target."""
    features: Names | None
    """The only columns to learn from. Unset, all that are of use."""
    ignore: Names
    """Columns not to learn from."""
    numbers: Names
    """Columns to read as numbers. Any other text in them counts as missing."""
    categories: Names
    """Columns to read as categories."""
    dates: Names
    """Columns to read as dates."""
    decimal: Annotated[str, one_of("auto", "point", "comma")]
    """The decimal mark."""
    date_order: Annotated[str, one_of("auto", "day_first", "month_first")]
    """How to read 01/02/2024."""
    group: Name | None
    """Rows that share this column's value stay in one split. It is not learned from."""


class CustomData(Data):
    name: Literal["custom"]
    path: CodeReference
    """`file.py:load`, which returns `(x, y)` or a `tf.data.Dataset`, or a dict of them by split."""
    args: dict[str, Any]
    """Keyword arguments for the function."""
    task: Task
    """`auto` tells from the targets."""


AnyData = NamedData | IdxData | ArraysData | ImagesData | TableData | CustomData
