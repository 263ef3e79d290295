import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import field_validator, model_validator

from stepwell.schema.values import (
    Count,
    CountFromZero,
    Length,
    NotNegative,
    Number,
    OneOrMore,
    Positive,
    Section,
    ShareBelowOne,
    code_reference,
    existing_path,
)

MODEL_FILES = (".keras", ".h5")


class Mlp(Section):
    name: Literal["mlp"]
    hidden: Annotated[list[Count], OneOrMore]
    """The width of each hidden layer. `[]` gives a linear model."""
    dropout: ShareBelowOne
    """The dropout rate after each hidden layer."""


class Cnn(Section):
    name: Literal["cnn"]
    width: Count
    """Channels in the first stage. Each further stage doubles them, up to eight times."""
    stages: Annotated[int | None, Number(at_least=1, at_most=12, whole=True, also=(None,))]
    """How often the image is halved. Unset, until 7 × 7 or less is left."""
    convs: Count
    """Convolutions in each stage."""
    hidden: CountFromZero
    """The width of the dense layer before the output; 0 for none."""
    dropout: ShareBelowOne
    """The dropout rate before the output."""


class Resnet(Section):
    name: Literal["resnet"]
    depth: Count
    """6n + 2 layers: 8, 14, 20, 32, ..."""
    width: Count
    """Channels in the first of the three stages."""

    @field_validator("depth")
    @classmethod
    def _whole_blocks(cls, depth: int) -> int:
        if depth < 8 or depth % 6 != 2:
            raise ValueError(f"must be 6n + 2 (8, 14, 20, 26, 32, ...), got {depth}")
        return depth


class Mobilenet(Section):
    name: Literal["mobilenet"]
    width_multiplier: Annotated[float, Number(above=0, at_most=4)]
    """Scales the channels of every layer."""
    dropout: ShareBelowOne
    """The dropout rate before the output."""


class Pretrained(Section):
    name: Literal["pretrained"]
    path: str
    """A timm ResNet, by its name on the Hugging Face hub or as a folder; or an earlier run."""
    head_only: Length
    """How long only the head trains."""
    backbone_rate: Positive
    """The backbone's rate after that, as a share of the head's."""
    frozen: Annotated[list[str], OneOrMore]
    """Name patterns of the layers that never train. Batch norm never does."""
    dropout: ShareBelowOne
    """The dropout rate before a new head."""

    @field_validator("path")
    @classmethod
    def _locate(cls, path: str) -> str:
        is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path) and not Path(path).parent.exists()
        return path if is_hub_name else existing_path(path)


class Tabular(Section):
    name: Literal["tabular"]
    hidden: Annotated[list[Count], OneOrMore]
    """The width of each hidden layer."""
    dropout: ShareBelowOne
    """The dropout rate after each hidden layer."""
    bins: CountFromZero
    """Each number is also spread over this many ramps between its quantiles."""
    embedding: Count
    """The length of each category's vector."""
    penalty: NotNegative
    """The weight in the loss of the squared length of each vector that a row uses."""
    interactions: bool
    """Add the dot product of each pair of categories' vectors, as for users and items."""


class CustomModel(Section):
    name: Literal["custom"]
    path: str
    """`net.py:build`, an import path, or a `.keras` file."""
    args: dict[str, Any]
    """Keyword arguments for the function."""

    @property
    def is_saved(self) -> bool:
        return self.path.endswith(MODEL_FILES)

    @field_validator("path")
    @classmethod
    def _locate(cls, path: str) -> str:
        return existing_path(path) if path.endswith(MODEL_FILES) else code_reference(path)

    @model_validator(mode="after")
    def _saved_models_take_no_arguments(self) -> Self:
        if self.is_saved and self.args:
            raise ValueError("model.args has no effect on a saved model. Remove it.")
        return self


AnyModel = Mlp | Cnn | Resnet | Mobilenet | Pretrained | Tabular | CustomModel
