"""The options that name a user's model, for `audit` and `attack`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from unpatch.errors import UnpatchError

if TYPE_CHECKING:
    from unpatch.defences import Defence
    from unpatch.detector import Denoising
    from unpatch.models.loading import Model

_FORMS = "timm/NAME; torchvision/NAME; a Hugging Face name or folder; an ONNX file; or module:factory"
Name = Annotated[str, Argument(metavar="MODEL", help=f"A preset such as resnet18, detr or yolov8; {_FORMS}.")]
InputSize = Annotated[
    int | None, Option(min=8, help="The input's side for an ONNX file or a factory (224 by default), or a detector.")
]
Mean = Annotated[
    str | None, Option(metavar="R,G,B", help="For the first two: subtracted from values that run from 0 to 1.")
]
Std = Annotated[str | None, Option(metavar="R,G,B", help="For the first two: what the values are then divided by.")]
Detector = Annotated[str | None, Option(metavar="FILE", help="A patch detector's file, in place of the shipped one.")]
Defences = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="unpatch, guard, jpeg, lgs, patchcleanser or module:factory. Repeatable."),
]


def load(name: str, input_size: int | None, mean: str | None, std: str | None) -> Model:
    from unpatch.models.loading import load_model
    from unpatch.models.preprocessing import Preprocessing

    if not (input_size or mean or std):
        return load_model(name)
    side = input_size or Preprocessing.size[0]
    return load_model(name, Preprocessing.square(side, mean=_channels(mean or "0"), std=_channels(std or "1")))


def load_defences(names: list[str], detector: str | None, denoising: Denoising | None = None) -> list[Defence]:
    from unpatch.defences import load_defence
    from unpatch.detector import Scanner

    scanner = Scanner(detector) if names else None
    return [load_defence(name, scanner, denoising) for name in dict.fromkeys(names)]


def _channels(text: str) -> tuple[float, ...]:
    try:
        red, green, blue = map(float, text.split(",") if "," in text else [text] * 3)
    except ValueError as error:
        raise UnpatchError(f"expected one number, or three with commas between, not {text!r}") from error
    return red, green, blue
