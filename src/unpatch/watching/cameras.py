"""A camera, and how it is watched."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from unpatch import defaults
from unpatch.errors import UnpatchError
from unpatch.media import Picture
from unpatch.media.addresses import PROTOCOLS, as_stream, is_url

_FASTEST_RATE = 120
_BLANK = (128, 128, 128)

type Zone = Sequence[float] | Sequence[Sequence[float]]
"""Left, top, right and bottom, or a polygon's corners as (x, y). In shares of the width and height, from 0 to 1."""


@dataclass(frozen=True)
class Camera:
    """A stream at `url`, under a `name` that its alerts carry. Zones in `ignore` are never scanned.

    Raises:
        UnpatchError: if the address, the rate or a zone is malformed.
    """

    name: str
    url: str
    rate: float = defaults.CAMERA_RATE
    """Frames to scan each second."""
    ignore: Sequence[Zone] = ()
    frozen_after: float = 30
    """Seconds without a new picture that count as frozen. With 0, none do."""

    def __post_init__(self) -> None:
        if not (isinstance(self.url, str) and is_url(self.url) and as_stream(self.url).scheme in PROTOCOLS):
            raise UnpatchError(f"the url must start with a protocol and ://; choose from {', '.join(PROTOCOLS)}")
        object.__setattr__(self, "url", as_stream(self.url))  # So that printing a camera shows no password.
        if not (_is_number(self.rate) and 0 < self.rate <= _FASTEST_RATE):
            raise UnpatchError(f"the rate must be a number above 0, up to {_FASTEST_RATE}, not {self.rate!r}")
        if not (_is_number(self.frozen_after) and self.frozen_after >= 0):
            raise UnpatchError(f"frozen_after must be a number of seconds, not {self.frozen_after!r}")
        if not isinstance(self.ignore, list | tuple):
            raise UnpatchError(f"ignore must be a list of zones, not {self.ignore!r}")
        for zone in self.ignore:
            _corners(zone)

    def without_ignored(self, picture: Picture) -> Picture:
        """The zones are painted over, so that what is in them cannot merge with a patch beside them."""
        blanked = picture.copy() if self.ignore else picture
        for zone in self.ignore:
            cv2.fillPoly(blanked, [(_corners(zone) * picture.shape[1::-1]).round().astype(np.int32)], _BLANK)
        return blanked


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _corners(zone: Zone) -> np.ndarray:
    malformed = UnpatchError(
        f"a zone to ignore is [left, top, right, bottom] or three or more [x, y], each from 0 to 1, not {zone!r}"
    )
    try:
        corners = np.array(zone, np.float32)
    except (TypeError, ValueError) as error:
        raise malformed from error
    if corners.shape == (4,) and (corners[:2] < corners[2:]).all():
        corners = corners[[(0, 1), (2, 1), (2, 3), (0, 3)],]
    if corners.shape[1:] != (2,) or len(corners) < 3 or not ((corners >= 0) & (corners <= 1)).all():
        raise malformed
    return corners
