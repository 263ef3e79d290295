from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stepwell.schema.values import (
    ExistingPath,
    Number,
    OneOrMore,
    Section,
    Seed,
    ShareBelowOne,
    one_of,
)


class Data(Section):
    name: str
    val_split: ShareBelowOne
    """The share held out for validation, where the data brings no such split."""
    test_split: ShareBelowOne
    """The share held out for the final test, where the data brings no such split."""
    split_seed: Seed
    """Seeds the split alone, so that runs with different `seed` compare."""
    normalize: Annotated[str, one_of("standard", "unit", "none")]
    """`standard`: zero mean and unit variance. `unit`: from 0 to 1. `none`: values as they are."""

    @model_validator(mode="after")
    def _leave_training_rows(self) -> Self:
        if self.val_split + self.test_split >= 1:
            raise ValueError(
                f"data.val_split ({self.val_split}) and data.test_split ({self.test_split}) "
                "leave no rows to train on"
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
    task: Annotated[str, one_of("auto", "classification", "regression")]
    """`auto` tells from the targets."""


class ImagesData(Data):
    name: Literal["images"]
    path: ExistingPath
    """A folder of class folders, or of split folders that hold them."""
    image_size: Annotated[
        list[Annotated[int, Number(at_least=1, at_most=4096, whole=True)]],
        OneOrMore,
        Field(min_length=1, max_length=2),
    ]
    """The side in pixels, or `[height,width]`."""


AnyData = NamedData | IdxData | ArraysData | ImagesData
