"""From a picture file to its pages. Pillow decodes all but deep colour, which it would cut to its high 8 bits."""

import io
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from unpatch.errors import DamagedFileError, UnsupportedFileError
from unpatch.media.limits import Limits
from unpatch.media.pages import Page

Pages = Iterator[tuple[int | None, Page]]
"""Each with its number from 0, or None for a still picture. A page is valid until the next is asked for."""

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_KNOWN_STARTS = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftyp(avi[fs]|hei[cx]|mif1)", re.DOTALL)
_NETPBM_START = re.compile(rb"P[1-6f]\s")
_WITH_PREVIEWS = {"MPO", "PSD"}  # Their further images are previews or layers, and not frames.
_LARGEST_PROFILE = 64 << 20  # bytes
_MINISWHITE, _MINISBLACK, _RGB = range(3)  # TIFF's photometric interpretations


def starts_like_a_picture(start: bytes) -> bool:
    return start.startswith(_TIFF_STARTS) or _KNOWN_STARTS.match(start) is not None


def decode(file: BinaryIO, limits: Limits) -> Pages:
    start = file.read(16)
    file.seek(0)
    if start.startswith(_TIFF_STARTS):
        return _tiff_pages(file, limits)
    if _NETPBM_START.match(start):
        return _netpbm_pages(file.read(), limits)
    if start[4:8] == b"ftyp":
        _register_heif()
    try:
        return pages_of(_open(file, limits), limits, file)
    except UnidentifiedImageError as error:
        if starts_like_a_picture(start):
            raise DamagedFileError("the picture's header is damaged or cut short") from error
        raise UnsupportedFileError("not a picture in a known format") from error


def pages_of(image: Image.Image, limits: Limits, file: BinaryIO | None = None) -> Pages:
    """Those of an open image, which is left at the frame that it was at."""
    if image.format == "EPS":  # Decoding it would run the file as a PostScript program.
        raise UnsupportedFileError("PostScript is not read; export it as PNG")
    limits.check_size(*image.size)
    frames = 1 if image.format in _WITH_PREVIEWS else getattr(image, "n_frames", 1)
    if frames == 1:
        yield None, _page(image, limits, file)
        return
    limits.check_total(frames, frames * image.width * image.height)
    position = image.tell()
    pixels = 0
    try:
        for number in range(frames):
            with _pillow_allows(limits):
                image.seek(number)
            pixels += image.width * image.height  # Frames may grow.
            limits.check_total(frames, pixels)
            yield number, _page(image, limits)
    finally:
        if file is None:
            image.seek(position)


def _open(file: BinaryIO, limits: Limits) -> Image.Image:
    with _pillow_allows(limits):
        return Image.open(file)


def _page(image: Image.Image, limits: Limits, file: BinaryIO | None = None) -> Page:
    limits.check_size(*image.size)
    deep_colour = file is not None and _has_deep_colour(image)
    with _pillow_allows(limits):
        image.load()
    stored: Image.Image | np.ndarray = image
    if file and deep_colour:
        stored = _deep_colour(file)
    elif image.mode.startswith(("I", "F")):
        stored = np.atleast_3d(np.asarray(image))
    metadata = {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        metadata |= {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
    orientation, exif = _orientation_and_exif(image)
    return Page(stored, image.format, orientation, metadata | ({"exif": exif} if exif else {}))


def _orientation_and_exif(image: Image.Image) -> tuple[int, bytes | None]:
    """The EXIF comes without its orientation and its thumbnail. Viewers ignore what of it they cannot read."""
    orientation = 1
    with suppress(Exception):  # Pillow's parser raises a dozen types.
        tags = image.getexif()
        with suppress(TypeError, ValueError):
            stated = tags.get(ExifTags.Base.Orientation, 1)
            orientation = int(stated[0] if isinstance(stated, tuple | bytes) else stated)
        if "exif" in image.info:
            kept = Image.Exif()
            kept.load(image.info["exif"])
            kept.pop(ExifTags.Base.Orientation, None)
            return orientation, kept.tobytes()
    return orientation, None


def _has_deep_colour(image: Any) -> bool:
    if image.mode not in {"RGB", "RGBA"} or image.format not in {"PNG", "PPM"}:
        return False
    details = image.tile[0].args
    return ";16" in details if isinstance(details, str) else details[-1] > 255


def _deep_colour(file: BinaryIO) -> np.ndarray:
    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise DamagedFileError("damaged or truncated picture")
    return cv2.cvtColor(values, cv2.COLOR_BGR2RGB if values.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _netpbm_pages(content: bytes, limits: Limits) -> Pages:
    """The format lets pictures follow each other, and Pillow reads the first alone."""
    start = pixels = 0
    for number in count():
        image: Any = _open(io.BytesIO(content[start : start + 4096]), limits)
        limits.check_size(*image.size)
        pixels += image.width * image.height
        limits.check_total(number + 1, pixels)
        following = _NETPBM_START.search(content, start + image.tile[0].offset + _raster_bytes(image))
        file = io.BytesIO(content[start : following.start() if following else None])
        yield number if following or number else None, _page(_open(file, limits), limits, file)
        if not following:
            return
        start = following.start()


def _raster_bytes(image: Any) -> int:
    """0 for the plain kinds, whose digits cannot be taken for another picture's start."""
    if image.tile[0].codec_name == "ppm_plain":
        return 0
    if image.mode == "1":
        return -(-image.width // 8) * image.height
    sample = 4 if image.mode == "F" else 2 if image.mode == "I" or _has_deep_colour(image) else 1
    return image.width * image.height * len(image.getbands()) * sample


def _tiff_pages(file: BinaryIO, limits: Limits) -> Pages:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    tiff: Any = tifffile.TiffFile(file)
    with tiff:
        pages = []
        pixels = 0
        for page in tiff.pages:
            pages.append(page)
            limits.check_size(page.imagewidth, page.imagelength)
            pixels += page.imagewidth * page.imagelength
            limits.check_total(len(pages), pixels)
        file.seek(tiff.pages.next_page_offset)
        cut_short = not pages or file.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
        image = None
        for index, page in enumerate(pages):
            number = index if len(pages) > 1 or cut_short else None
            if np.max(page.bitspersample) > 8 and page.photometric <= _RGB:
                yield number, _deep_tiff_page(page)
                continue
            image = image or _open(file, limits)
            with _pillow_allows(limits):
                image.seek(index)
            yield number, _page(image, limits)
        if cut_short:
            raise DamagedFileError(f"the file is cut short after {len(pages)} pages")


def _deep_tiff_page(page: Any) -> Page:
    planes, depth, height, width, channels = page.shaped
    if depth > 1 or planes * channels > 4 or page.dtype.kind not in "uif":
        raise UnsupportedFileError("the TIFF holds a volume, complex numbers or more than four channels")
    samples = np.moveaxis(page.asarray(maxworkers=1).reshape(planes, height, width, channels), 0, -1)
    samples = samples.reshape(height, width, planes * channels)
    if page.photometric == _MINISWHITE:
        samples = samples.max() - samples
    metadata = {"icc_profile": page.iccprofile} if page.iccprofile else {}
    return Page(samples, "TIFF", page.tags.valueof(ExifTags.Base.Orientation.value, 1), metadata)


@cache
def _register_heif() -> None:
    """pillow-heif has the newer decoder, but its wheels hold GPL code, so the base install has its decode-only twin."""
    import_module("pillow_heif" if find_spec("pillow_heif") else "pi_heif").register_heif_opener(thumbnails=False)


_readers: list[Limits] = []
_readers_lock = threading.Lock()
_pillows_own = ExitStack()


@contextmanager
def _pillow_allows(limits: Limits) -> Iterator[None]:
    """Pillow's own limits are the whole program's, so ours take their place only while some thread is reading."""
    with _readers_lock:
        if not _readers:
            _pillows_own.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
            _pillows_own.callback(setattr, PngImagePlugin, "MAX_TEXT_CHUNK", PngImagePlugin.MAX_TEXT_CHUNK)
        _readers.append(limits)
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, limits.pixels)
        PngImagePlugin.MAX_TEXT_CHUNK = _LARGEST_PROFILE
    try:
        yield
    finally:
        with _readers_lock:
            _readers.remove(limits)
            if not _readers:
                _pillows_own.close()
