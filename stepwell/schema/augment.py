from typing import Annotated, Literal

from stepwell.schema.values import NotNegative, Number, Section, Share, ShareBelowOne


class Augment(Section):
    name: Literal["none", "light", "strong"]
    flip: bool
    """Mirror each image left to right in every other epoch."""
    flip_vertical: bool
    """Turn half of the images upside down."""
    crop: ShareBelowOne
    """The largest share of the area that a random crop cuts away."""
    shift: Share
    """The largest move, as a share of the side. It is rounded to whole pixels."""
    zoom: ShareBelowOne
    """The largest change of scale, in or out."""
    rotate: Annotated[float, Number(at_least=0, at_most=180)]
    """The largest turn, in degrees."""
    shear: Annotated[float, Number(at_least=0, at_most=60)]
    """The largest slant, in degrees."""
    brightness: Share
    """The largest change of brightness, as a share."""
    contrast: Share
    """The largest change of contrast, as a share."""
    color: Share
    """The largest change of saturation, as a share."""
    erase: Share
    """The share of images in which a rectangle is blanked."""
    mixup: NotNegative
    """Mixup's alpha; 0 for none."""
    cutmix: NotNegative
    """CutMix's alpha; 0 for none. With both, each batch gets one or the other."""

    @property
    def is_on(self) -> bool:
        return any(self.model_dump(exclude={"name"}).values())
