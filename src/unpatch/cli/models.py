"""The options that name a user's model, for `audit` and `attack`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from unpatch.errors import UnpatchError

if TYPE_CHECKING:
    from unpatch.models.loading import Model

Name = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A preset such as resnet18, detr or yolov8; timm/NAME; torchvision/NAME; a Hugging Face name or folder; "
        "an ONNX file; or module:factory.",
    ),
]
InputSize = Annotated[
    int | None, Option(min=8, help="For an ONNX file or a factory: its input's side. 224 by default.")
]
Mean = Annotated[
    str | None, Option(metavar="R,G,B", help="For those too: subtracted from values that run from 0 to 1.")
]
Std = Annotated[str | None, Option(metavar="R,G,B", help="For those too: what the values are then divided by.")]
Detector = Annotated[str | None, Option(metavar="FILE", help="The patch detector: a file, default or fast.")]


def load(name: str, input_size: int | None, mean: str | None, std: str | None) -> "Model":
    from unpatch.models.classifiers import Preprocessing
    from unpatch.models.loading import load_model

    if not (input_size or mean or std):
        return load_model(name)
    return load_model(
        name, Preprocessing.square(input_size or 224, mean=_channels(mean or "0"), std=_channels(std or "1"))
    )


def _channels(text: str) -> list[float]:
    try:
        red, green, blue = map(float, text.split(",") if "," in text else [text] * 3)
    except ValueError as error:
        raise UnpatchError(f"expected one number, or three with commas between, not {text!r}") from error
    return [red, green, blue]
