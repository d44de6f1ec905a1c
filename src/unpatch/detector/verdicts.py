"""Decides which candidates are patches. Each is judged alone, whatever else the picture holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unpatch.detector.candidates import SuspicionMap
from unpatch.detector.detector_file import DetectorInfo, SecondLook
from unpatch.detector.findings import Box, Finding, Region, score_of
from unpatch.detector.localising import suspicion_maps
from unpatch.detector.outlining import outlined
from unpatch.detector.recognising import unfamiliar_parts
from unpatch.detector.session import Stages
from unpatch.detector.windows import extent_of, window, window_box
from unpatch.media import Picture, resize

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

    def finding(self, picture: Picture, frame: int | None = None) -> Finding:
        height, width = picture.shape[:2]
        score = score_of(self.evidence)
        return Finding(bool(self.regions), score, width, height, self.regions, frame, unverified=self.unverified)


def judge_pictures(pictures: Sequence[Picture], info: DetectorInfo, graph: Stages) -> list[Verdict]:
    """For pictures of one size."""
    if info.pyramid:
        maps = suspicion_maps(pictures, info.pyramid, graph)
        return [judge(*pair, info, graph) for pair in zip(pictures, maps, strict=True)]
    side = info.input_side or 0
    height, width = pictures[0].shape[:2]
    verdicts = []
    for evidence in graph(np.stack([resize(picture, side, side) for picture in pictures])).ravel().tolist():
        whole = Region((0, 0, width, height), score_of(evidence))
        verdicts.append(Verdict(evidence, (whole,) if evidence > info.threshold else ()))
    return verdicts


def judge(picture: Picture, suspicion: SuspicionMap, info: DetectorInfo, graph: Stages) -> Verdict:
    assert info.pyramid
    look = info.second_look
    cells_per_area = REFERENCE_AREA / info.pyramid.stride**2
    judged_cells = min(suspicion.logits.size, _LONGEST_SHAPE * min(suspicion.logits.shape) ** 2)
    allowance = info.size_slope * max(0, math.log(judged_cells / cells_per_area))
    rejection = look.weight * look.limit if look else 0  # What a place loses that is not worth a look.
    least = min(info.threshold + rejection, look.doubt if look else math.inf)
    looks_left = LOOKS_PER_AREA * math.ceil(suspicion.logits.size / cells_per_area)
    highest = min(float(suspicion.evidence.max()) - allowance, least) - rejection
    regions = []
    unverified = 0
    for candidate in suspicion.candidates(allowance + least):
        evidence = candidate.evidence - allowance
        if look and evidence <= look.doubt:
            evidence -= rejection
        elif look and evidence < look.sure and looks_left:
            looks_left -= 1
            evidence += look.weight * _opinion(picture, candidate.bounds, look, graph)
        elif look:
            unverified += evidence < look.sure and evidence + rejection > info.threshold
            evidence += rejection
        if evidence > info.threshold:
            parts = _still_suspect(picture, candidate.region(score_of(evidence)), info, graph)
            if not parts:
                continue
            regions += [outlined(picture, part, graph) for part in parts]
        highest = max(highest, evidence)
    return Verdict(highest, tuple(sorted(regions, key=lambda region: -region.score)), unverified)


def _still_suspect(picture: Picture, region: Region, info: DetectorInfo, graph: Stages) -> list[Region]:
    """What is left of an alarm once the detector's lessons are applied."""
    if not (info.taught and info.second_look):
        return [region]
    # An unfamiliar part of a familiar thing is more often a hand in front of it than a patch.
    parts = unfamiliar_parts(picture, region, info, graph)
    return [part for part in parts if part is region or _opinion(picture, part.box, info.second_look, graph) > 0]


def _opinion(picture: Picture, bounds: Box, look: SecondLook, graph: Stages) -> float:
    box = window_box(bounds)
    logit = graph(window(picture, box, look.side)[None], verify=np.array(True), extent=extent_of(box))
    return logit.clip(-look.limit, look.limit).item()
