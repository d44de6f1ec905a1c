"""Takes out of an alarm the parts that the detector was taught to be harmless."""

import cv2
import numpy as np

from unpatch.detector.describing import spots_of
from unpatch.detector.detector_file import DetectorInfo
from unpatch.detector.findings import Region
from unpatch.detector.session import Stages
from unpatch.media import Box, Picture

_LEAST_FAMILIAR = 0.5  # A region with a smaller share of familiar spots is left whole.


def unfamiliar_parts(picture: Picture, region: Region, info: DetectorInfo, graph: Stages) -> list[Region]:
    """Spot by spot, so that a patch on a familiar poster stays. The region itself, if little of it is familiar."""
    assert info.taught
    spots = spots_of(picture, region, info, graph)
    strange = info.taught.strangeness(spots.features) > info.taught.radius
    if not strange.size or strange.mean() > 1 - _LEAST_FAMILIAR:
        return [region]
    shape = np.zeros(region.pixels.shape, np.uint8)
    for corners in spots.boxes[strange].tolist():
        shape[Box(*corners).within(region.box).slices] = 1
    count, labels = cv2.connectedComponents(shape)
    return [Region.of_mask(labels == label, region.score, region.box[:2]) for label in range(1, count)]
