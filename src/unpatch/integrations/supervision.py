"""Findings for Roboflow's supervision, whose annotators, zones and trackers take `Detections`."""

import numpy as np

from unpatch.detector import Finding
from unpatch.errors import needs_extra

with needs_extra("supervision"):
    import supervision


def to_detections(finding: Finding) -> supervision.Detections:
    """Converts a finding.

    Args:
        finding: from a scan.

    Returns:
        A detection of the class 0, "patch", for each region, with its score as the confidence and its own mask.
    """
    count = len(finding.regions)
    masks = np.zeros((count, finding.height, finding.width), bool)
    for mask, region in zip(masks, finding.regions, strict=True):
        mask[region.box.slices] = region.pixels
    return supervision.Detections(
        xyxy=np.array([region.box for region in finding.regions], np.float32).reshape(count, 4),
        mask=masks if count else None,
        confidence=np.array([region.score for region in finding.regions], np.float32),
        class_id=np.zeros(count, int),
        data={"class_name": np.full(count, "patch")},
    )
