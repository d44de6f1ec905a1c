"""From pixels to picture files."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from unpatch.media.pages import Page, Picture
from unpatch.storage.writing import write_bytes

_SUFFIXES = {"JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"), "TIFF": (".tif", ".tiff"), "PNG": (".png",)}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_COMPRESSION: dict[str, dict] = {
    "JPEG": {},
    "PNG": {"compress_level": 3},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}


def write_png(path: Path, pixels: np.ndarray, overwrite: bool = True) -> None:
    """Saves an RGB or RGBA picture, or a boolean mask as black and white."""
    write_bytes(path, encode_png(pixels), overwrite)


def encode_png(pixels: np.ndarray) -> bytes:
    if pixels.ndim == 2:
        stored = pixels.astype(np.uint8) * 255
    else:
        stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_PNG_BILEVEL, 1] if pixels.ndim == 2 else []
    return cv2.imencode(".png", stored, options)[1].tobytes()


def encode_jpeg(picture: Picture, quality: int) -> bytes:
    stored = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def is_mask(path: Path | str) -> bool:
    """Whether it is a one-bit PNG, as `write_png` makes of a mask."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        header = file.read(26)
    return header.startswith(b"\x89PNG") and header.endswith(b"\1\0")


def usual_suffix(page: Page) -> str:
    """That of the format which the page was read from."""
    name = {"MPO": "JPEG", "HEIF": "HEIC"}.get(page.format or "", page.format or "PNG")
    return _SUFFIXES[name][0] if name in _SUFFIXES else ".jp2" if name == "JPEG2000" else f".{name.lower()}"


def encode_changed(page: Page, before: Picture, after: Picture, suffix: str) -> tuple[bytes, str]:
    """The page with the pixels that differ between the two pictures replaced, and its depth, alpha and profile kept.

    A JPEG stays a JPEG of the same quality, a TIFF a TIFF, and the rest become PNG. Also gives the suffix that the
    file needs: `suffix` itself if that names its format.
    """
    samples, mode = page.samples()
    changed = cv2.transform(cv2.absdiff(before, after), np.ones((1, 3))) > 0
    colours = _as_stored(after[changed], mode, samples.dtype, page.levels)
    samples[changed, : colours.shape[1]] = colours
    kind = {"JPEG": "JPEG", "MPO": "JPEG", "TIFF": "TIFF"}.get(page.format or "", "PNG")
    if kind == "PNG" and (mode == "CMYK" or samples.dtype not in (np.uint8, np.uint16)):
        kind = "TIFF"
    if samples.dtype == np.uint8:
        content = _encode_shallow(samples, mode, kind, page.metadata)
    else:
        content = (_encode_deep_png if kind == "PNG" else _encode_deep_tiff)(samples, mode, page.metadata)
    return content, suffix if suffix.lower() in _SUFFIXES[kind] else _SUFFIXES[kind][0]


def _as_stored(rgb: np.ndarray, mode: str, dtype: np.dtype, levels: tuple[float, float]) -> np.ndarray:
    """Rows of RGB uint8, as rows of a page's own colour channels."""
    if mode == "CMYK":
        return np.pad(255 - rgb, ((0, 0), (0, 1)))
    if dtype == np.uint8 and mode.startswith("RGB"):
        return rgb
    black, white = levels
    values = black + (rgb @ _LUMA if mode.startswith("L") else rgb).astype(float) * ((white - black) / 255)
    if dtype.kind == "f":
        return values
    return values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


def _encode_shallow(samples: np.ndarray, mode: str, kind: str, metadata: dict) -> bytes:
    image = Image.frombytes(mode, samples.shape[1::-1], samples.tobytes())
    image.save(buffer := io.BytesIO(), kind, **_COMPRESSION[kind], **metadata)
    return buffer.getvalue()


def _encode_deep_png(samples: np.ndarray, mode: str, metadata: dict) -> bytes:
    stored = samples[..., {"L": [0], "LA": [0, 0, 0, 1], "RGB": [2, 1, 0], "RGBA": [2, 1, 0, 3]}[mode]]
    pixels = cv2.imencode(".png", np.ascontiguousarray(stored))[1].tobytes()
    # Pillow cannot write deep colour, so it writes one pixel, and its chunks of metadata go after our header.
    small = _encode_shallow(np.zeros((1, 1, len(mode)), np.uint8), mode, "PNG", metadata)
    header = 33  # bytes
    return pixels[:header] + small[header : small.rindex(b"IDAT") - 4] + pixels[header:]


def _encode_deep_tiff(samples: np.ndarray, mode: str, metadata: dict) -> bytes:
    import tifffile

    tifffile.imwrite(
        buffer := io.BytesIO(),
        samples[..., 0] if mode == "L" else samples,
        photometric="minisblack" if mode.startswith("L") else "rgb",
        extrasamples=["unassalpha"] if mode.endswith("A") else None,
        compression="zlib",
        iccprofile=metadata.get("icc_profile"),
        metadata=None,
    )
    return buffer.getvalue()
