"""Decides which candidates are patches. Each is judged alone, whatever else the picture holds."""

import math
from dataclasses import dataclass

import numpy as np

from unpatch.detector.candidates import Candidate, SuspicionMap
from unpatch.detector.detector_file import DetectorInfo, SecondLook
from unpatch.detector.findings import Region, score_of
from unpatch.detector.outlining import outlined
from unpatch.detector.session import Graph
from unpatch.detector.windows import extent_of, window, window_box
from unpatch.media import Picture

REFERENCE_AREA = 224 * 224
LOOKS_PER_AREA = 24
"""The bound on the verifier's work, for each reference area scanned. Candidates past it are flagged, and counted."""
_LONGEST_SHAPE = 2  # A longer strip is judged as a row of pictures of this shape.


@dataclass(frozen=True)
class Verdict:
    evidence: float
    """That of the most suspect place."""
    regions: tuple[Region, ...] = ()
    unverified: int = 0


def judge(picture: Picture, suspicion: SuspicionMap, info: DetectorInfo, graph: Graph) -> Verdict:
    assert info.pyramid
    look = info.second_look
    cells_per_area = REFERENCE_AREA / info.pyramid.stride**2
    judged_cells = min(suspicion.logits.size, _LONGEST_SHAPE * min(suspicion.logits.shape) ** 2)
    allowance = info.size_slope * max(0, math.log(judged_cells / cells_per_area))
    rejection = look.weight * look.limit if look else 0  # What a place loses that is not worth a look.
    least = min(info.threshold + rejection, look.doubt if look else math.inf)
    looks_left = LOOKS_PER_AREA * math.ceil(suspicion.logits.size / cells_per_area)
    highest = float(suspicion.evidence.max()) - allowance - rejection
    regions = []
    unverified = 0
    for candidate in suspicion.candidates(allowance + least):
        evidence = candidate.evidence - allowance
        if look and evidence <= look.doubt:
            evidence -= rejection
        elif look and evidence < look.sure and looks_left:
            looks_left -= 1
            evidence += look.weight * _opinion(picture, candidate, look, graph)
        elif look:
            unverified += evidence < look.sure and evidence + rejection > info.threshold
            evidence += rejection
        highest = max(highest, evidence)
        if evidence > info.threshold:
            regions.append(outlined(picture, candidate.region(score_of(evidence)), graph))
    return Verdict(highest, tuple(sorted(regions, key=lambda region: -region.score)), unverified)


def _opinion(picture: Picture, candidate: Candidate, look: SecondLook, graph: Graph) -> float:
    box = window_box(candidate.bounds)
    logit = graph(window(picture, box, look.side)[None], verify=np.array(True), extent=extent_of(box))
    return logit.clip(-look.limit, look.limit).item()
