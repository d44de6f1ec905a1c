"""The door: whatever users hand over becomes an upright height x width x RGB uint8 array here."""

import io
import os
import stat
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from unpatch.errors import DamagedFileError, TooLargeError, UnpatchError, UnsupportedFileError, naming_the_cause
from unpatch.media.addresses import is_url, shown_name
from unpatch.media.decoding import Pages, decode, pages_of
from unpatch.media.limits import DEFAULT_LIMITS, Limits
from unpatch.media.pages import Page, Picture
from unpatch.media.piped import Piped

type EncodedSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
type PictureSource = EncodedSource | np.ndarray

# Most of these are TIFF containers, in which a reader would find the thumbnail and miss the photo.
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef", ".nrw", ".orf", ".pef"}
    | {".raf", ".rw2", ".sr2", ".srw", ".x3f"}
)


def read_picture(source: PictureSource, limits: Limits = DEFAULT_LIMITS) -> Picture:
    """The picture, or the first frame of an animation. Alpha is dropped."""
    if isinstance(source, np.ndarray):
        return _checked(source, limits)
    with _first_page(source, limits) as page:
        return page.picture()


def read_frames(source: PictureSource, limits: Limits = DEFAULT_LIMITS) -> Iterator[tuple[int | None, Picture]]:
    """Each frame or page in turn, with its number from 0. A still picture's number is None."""
    if isinstance(source, np.ndarray):
        yield None, _checked(source, limits)
        return
    with opened(source, limits) as pages:
        for number, page in pages:
            yield number, page.picture()


def read_rgba(source: EncodedSource) -> np.ndarray:
    """The picture with its alpha channel, which gives a patch its shape."""
    with _first_page(source, DEFAULT_LIMITS) as page:
        rgba = cv2.cvtColor(page.picture(), cv2.COLOR_RGB2RGBA)
        samples, mode = page.samples()
    if mode.endswith("A"):
        opaque = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
        rgba[..., 3] = (samples[..., -1] * (255 / opaque)).round().clip(0, 255)
    return rgba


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


def require_a_file(path: Path) -> None:
    """Opening a pipe or a device may never return."""
    try:
        status = path.stat()
    except OSError as error:
        raise UnpatchError(error.strerror) from error
    if stat.S_ISDIR(status.st_mode):
        raise UnpatchError("it is a folder, or one that cannot be listed")
    if not stat.S_ISREG(status.st_mode):
        raise UnsupportedFileError("it is a pipe or a device, not a file")
    if not status.st_size:
        raise DamagedFileError("the file is empty")


def refuse_camera_raw(name: str) -> None:
    if Path(name).suffix.lower() in RAW_SUFFIXES:
        raise UnsupportedFileError("there is no decoder for camera RAW files; export it as JPEG, PNG or TIFF")


@contextmanager
def opened(source: EncodedSource, limits: Limits) -> Iterator[Pages]:
    """The source's pages. Whatever goes wrong in the block becomes an error that names the source and the cause."""
    with naming_the_cause(shown_name(source) if isinstance(source, str | os.PathLike) else None):
        try:
            with naming_the_cause(), closing(_pages(source, limits)) as pages:
                yield pages
        except UnpatchError:
            raise
        except Image.DecompressionBombError as error:
            raise TooLargeError(f"it is over the pixel limit of {limits.pixels / 1e6:g} megapixels") from error
        except Exception as error:  # Decoders raise a dozen types on damaged files.
            if isinstance(error, OSError) and error.strerror:
                raise UnpatchError(error.strerror) from error
            raise DamagedFileError(f"damaged or truncated picture ({error})") from error


@contextmanager
def _first_page(source: EncodedSource, limits: Limits) -> Iterator[Page]:
    with opened(source, limits) as pages:
        yield next(pages)[1]


def _pages(source: object, limits: Limits) -> Generator[tuple[int | None, Page]]:
    if isinstance(source, Image.Image):
        yield from pages_of(source, limits)
        return
    with _file(source) as file:
        yield from decode(file, limits)


def _file(source: object) -> BinaryIO:
    if isinstance(source, Piped):
        source = source.content
    if isinstance(source, bytes | bytearray | memoryview):
        if not len(source):
            raise DamagedFileError("the file is empty")
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise UnpatchError(
            "expected a path, bytes, a PIL image or a height x width x RGB uint8 NumPy array, "
            f"not {type(source).__name__}"
        )
    if is_url(source):
        raise UnsupportedFileError("a URL is read only as a stream, by `unpatch scan` or `scan_files`")
    path = Path(source)
    require_a_file(path)
    refuse_camera_raw(path.name)
    return path.open("rb")


def _checked(array: np.ndarray, limits: Limits) -> Picture:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise UnpatchError(
            "expected a height x width x RGB array of uint8 (0 to 255, channels last, not normalised), "
            f"not {array.dtype} of shape {array.shape}"
        )
    limits.check_size(array.shape[1], array.shape[0])
    return np.ascontiguousarray(array)
