"""The door: whatever users hand over becomes an upright height x width x RGB uint8 array here."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from unpatch.errors import UnpatchError

Picture = np.ndarray
EncodedSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
PictureSource = EncodedSource | np.ndarray

MAX_PIXELS = 150_000_000
# Most of these are TIFF containers, in which Pillow would find the thumbnail and miss the photo.
RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"})
HEIC_SUFFIXES = frozenset({".heic", ".heif"})
# Formats whose further images are frames or pages. In others (MPO, PSD) they are previews or layers.
_FORMATS_WITH_FRAMES = frozenset({"AVIF", "GIF", "PNG", "TIFF", "WEBP"})


def read_picture(source: PictureSource, max_pixels: int = MAX_PIXELS) -> Picture:
    """The picture, or the first frame of an animation. Alpha is dropped."""
    [(_, picture)] = islice(read_frames(source, max_pixels), 1)
    return picture


def read_frames(source: PictureSource, max_pixels: int = MAX_PIXELS) -> Iterator[tuple[int | None, Picture]]:
    """Each frame or page in turn, with its number from 0. A still picture's number is None."""
    if isinstance(source, np.ndarray):
        yield None, _checked(source, max_pixels)
        return
    with _opened(source) as image:
        count = getattr(image, "n_frames", 1) if image.format in _FORMATS_WITH_FRAMES else 1
        if count == 1:
            yield None, _decode(image, "RGB", max_pixels)
            return
        position = image.tell()
        try:
            for number in range(count):
                image.seek(number)
                yield number, _decode(image, "RGB", max_pixels)
        finally:
            if image is source:
                image.seek(position)


def read_rgba(source: EncodedSource) -> np.ndarray:
    """The picture with its alpha channel, which gives a patch its shape."""
    with _opened(source) as image:
        return _decode(image, "RGBA", MAX_PIXELS)


def resize(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resizes without aliasing."""
    # OpenCV's area filter is several times faster at exactly one half than at any other ratio.
    while picture.shape[1] >= 2 * width and picture.shape[0] >= 2 * height and min(picture.shape[:2]) >= 256:
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if picture.shape[:2] == (height, width):
        return picture
    aliases = picture.shape[1] > 1.3 * width or picture.shape[0] > 1.3 * height
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if aliases else cv2.INTER_LINEAR)


def resize_short_side(picture: np.ndarray, side: float) -> np.ndarray:
    scale = side / min(picture.shape[:2])
    return resize(picture, max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale)))


@contextmanager
def _opened(source: object) -> Iterator[Image.Image]:
    """Opens the source, and turns whatever goes wrong while it is read into an error that names it."""
    is_path = isinstance(source, str | os.PathLike)
    prefix = f"{source}: " if is_path else ""
    try:
        with ExitStack() as stack:
            yield source if isinstance(source, Image.Image) else stack.enter_context(_open(source))
    except UnpatchError as error:
        raise UnpatchError(f"{prefix}{error}") from error
    except Image.DecompressionBombError as error:
        raise UnpatchError(f"{prefix}over the pixel limit ({error})") from error
    except Exception as error:  # Pillow's decoders raise a dozen types on damaged files.
        cause = getattr(error, "strerror", None) or f"damaged or truncated picture ({error})"
        raise UnpatchError(f"{prefix}{cause}") from error


def _open(source: object) -> Image.Image:
    file: Path | io.BytesIO
    if isinstance(source, str | os.PathLike):
        file = Path(source)
        suffix, size = file.suffix.lower(), file.stat().st_size
    elif isinstance(source, bytes | bytearray | memoryview):
        file, suffix, size = io.BytesIO(source), "", len(source)
    else:
        raise UnpatchError(
            "expected a path, bytes, a PIL image or a height x width x RGB uint8 NumPy array, "
            f"not {type(source).__name__}"
        )
    if size == 0:
        raise UnpatchError("the file is empty")
    if suffix in RAW_SUFFIXES:
        raise UnpatchError("there is no decoder for camera RAW files; export it as JPEG, PNG or TIFF")
    try:
        image = Image.open(file)
    except UnidentifiedImageError as error:
        if suffix in HEIC_SUFFIXES:
            raise UnpatchError("there is no decoder for HEIC; export it as JPEG or PNG") from error
        raise UnpatchError("not a picture in a known format, or its header is damaged") from error
    if image.format == "EPS":  # Decoding it would run the file as a PostScript program.
        image.close()
        raise UnpatchError("PostScript is not read; export it as PNG")
    return image


def _decode(image: Image.Image, mode: str, max_pixels: int) -> np.ndarray:
    check_size(*image.size, max_pixels)
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode != "F" else 1
        # 32-bit files declare no range, so theirs is widened to the brightest value.
        image = Image.fromarray((values.clip(0) * (255 / max(white, values.max()))).round().astype(np.uint8))
    if image.mode == "P":
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _checked(array: np.ndarray, max_pixels: int) -> Picture:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise UnpatchError(
            "expected a height x width x RGB array of uint8 (0 to 255, channels last, not normalised), "
            f"not {array.dtype} of shape {array.shape}"
        )
    check_size(array.shape[1], array.shape[0], max_pixels)
    return np.ascontiguousarray(array)


def check_size(width: int, height: int, max_pixels: int) -> None:
    if width * height == 0:
        raise UnpatchError("the picture has no pixels")
    if width * height > max_pixels:
        raise UnpatchError(f"{width} x {height} is over the pixel limit of {max_pixels / 1e6:g} megapixels")
