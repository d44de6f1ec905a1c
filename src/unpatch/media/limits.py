"""How large an input may be."""

from dataclasses import dataclass

from unpatch import defaults
from unpatch.errors import DamagedFileError, TooLargeError

_PICTURES_IN_ALL = 10  # All of a file's frames together may have as many pixels as this many largest pictures.


@dataclass(frozen=True)
class Limits:
    pixels: int = defaults.MAX_PIXELS
    frames: int = defaults.MAX_FRAMES
    """Of an animation or a multi-page file. Videos may be of any length."""

    def check_size(self, width: int, height: int) -> None:
        if width * height == 0:
            raise DamagedFileError("the picture has no pixels")
        if width * height > self.pixels:
            raise TooLargeError(f"{width} x {height} is over the pixel limit of {self.pixels / 1e6:g} megapixels")

    def check_total(self, frames: int, pixels: int) -> None:
        if frames > self.frames:
            raise TooLargeError(f"it is over the limit of {self.frames} frames")
        if pixels > (most := _PICTURES_IN_ALL * self.pixels):
            raise TooLargeError(f"its frames are together over the pixel limit of {most / 1e6:g} megapixels")


DEFAULT_LIMITS = Limits()
