"""Decides which candidates are patches. Each is judged alone, whatever else the picture holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unpatch.detector.candidates import Candidate, Suspicion
from unpatch.detector.denoising import grain_of
from unpatch.detector.detector_file import DetectorInfo, SecondLook
from unpatch.detector.filling import fill
from unpatch.detector.findings import Box, Finding, Region, score_of
from unpatch.detector.localising import Resize, suspicion_maps
from unpatch.detector.outlining import outlined, with_its_neighbours
from unpatch.detector.recognising import unfamiliar_parts
from unpatch.detector.session import Stages
from unpatch.detector.windows import cover_of, extent_of, window, window_box
from unpatch.media import Picture, resize

REFERENCE_AREA = 224 * 224
LOOKS_PER_AREA = 24
"""The bound on the verifier's work, for each reference area scanned. Candidates past it are flagged, and counted."""
_LONGEST_SHAPE = 2  # A longer strip is judged as a row of pictures of this shape.
_COVERED = 0.75  # A region with this share under another adds nothing to it.
_MOST_CELLS = 36
_DETAIL_CELLS = 12
_MUCH_LARGER = 3
_SMALL_SHARE = 1 / 20  # of the picture


@dataclass(frozen=True)
class Verdict:
    evidence: float
    """That of the most suspect place."""
    regions: tuple[Region, ...] = ()
    unverified: int = 0
    suspect: Box | None = None

    def finding(self, picture: Picture, frame: int | None = None) -> Finding:
        height, width = picture.shape[:2]
        finding = Finding(bool(self.regions), score_of(self.evidence), width, height, self.regions, frame)
        return replace(finding, unverified=self.unverified, suspect=self.suspect)


def judge_pictures(
    pictures: Sequence[Picture], info: DetectorInfo, graph: Stages, shrink: Resize = resize
) -> list[Verdict]:
    """For pictures of one size."""
    if info.pyramid:
        maps = suspicion_maps(pictures, info.pyramid, graph, shrink)
        return [judge(*pair, info, graph) for pair in zip(pictures, maps, strict=True)]
    side = info.input_side or 0
    height, width = pictures[0].shape[:2]
    verdicts = []
    for evidence in graph(np.stack([resize(picture, side, side) for picture in pictures])).ravel().tolist():
        whole = Region((0, 0, width, height), score_of(evidence))
        verdicts.append(Verdict(evidence, (whole,) if evidence > info.threshold else ()))
    return verdicts


def judge(picture: Picture, suspicion: Suspicion, info: DetectorInfo, graph: Stages) -> Verdict:
    return _Hearing(picture, suspicion, info, graph).verdict()


class _Hearing:
    """One picture's candidates, strongest first."""

    def __init__(self, picture: Picture, suspicion: Suspicion, info: DetectorInfo, graph: Stages) -> None:
        assert info.pyramid
        self.picture = picture
        self.suspicion = suspicion
        self.info = info
        self.graph = graph
        cells = suspicion.scales[0].logits
        cells_per_area = REFERENCE_AREA / info.pyramid.stride**2
        judged_cells = min(cells.size, _LONGEST_SHAPE * min(cells.shape) ** 2)
        self.size_allowance = info.size_slope * max(0, math.log(judged_cells / cells_per_area))
        self.looks_left = LOOKS_PER_AREA * math.ceil(cells.size / cells_per_area)
        self.regions: list[Region] = []
        self.unverified = 0

    def verdict(self) -> Verdict:
        look = self.info.second_look
        least = min(look.doubt, self.info.threshold + look.most) if look else self.info.threshold
        highest = min(self.suspicion.peak - self.size_allowance, least) - (look.most if look else 0)
        passed = []
        for candidate in self.suspicion.candidates(self.size_allowance + least):
            rough = candidate.region(score=0)
            if any(rough.share_under(region) >= _COVERED for region in self.regions):
                continue
            evidence, region = self._weigh(candidate, rough)
            if evidence <= self.info.threshold:
                passed.append((evidence, region.box))
            elif not self._flag(replace(self._covering(candidate, region), score=score_of(evidence))):
                continue
            highest = max(highest, evidence)
        regions = tuple(sorted(self.regions, key=lambda region: -region.score))
        return Verdict(highest, regions, self.unverified, max(passed)[1] if passed else None)

    def _weigh(self, candidate: Candidate, rough: Region) -> tuple[float, Region]:
        """Its evidence, and its outline."""
        look = self.info.second_look
        evidence = candidate.evidence - self.size_allowance
        if look is None:
            return evidence, rough
        if evidence <= look.doubt:
            return evidence - look.most, rough
        if evidence < look.sure and not self.looks_left:
            evidence += look.most - self._allowance(rough, look)
            self.unverified += evidence > self.info.threshold
            return evidence, rough
        region = outlined(self.picture, rough, self.graph)
        if evidence >= look.sure:
            return evidence + look.most - self._allowance(region, look), region
        self.looks_left -= 1
        opinion = self._opinion(region.box if "outline" in self.graph.inputs else candidate.bounds, look)
        if evidence > look.sure / 2 and (detail := self._detail(candidate)):
            opinion = max(opinion, self._opinion(detail, look))
        return evidence + look.weight * opinion - self._allowance(region, look), region

    def _detail(self, candidate: Candidate) -> Box | None:
        """A part of a candidate that is so large for its scale that a window on all of it would blur what was seen."""
        if max(candidate.cells.shape) <= _MOST_CELLS or "outline" not in self.graph.inputs:
            return None
        reach = round(_DETAIL_CELLS * candidate.cell[0] / 2)
        left, top, right, bottom = candidate.bounds
        x = round(min(max(candidate.peak[0], left + reach), right - reach))
        y = round(min(max(candidate.peak[1], top + reach), bottom - reach))
        return max(left, x - reach), max(top, y - reach), x + reach, y + reach

    def _opinion(self, bounds: Box, look: SecondLook) -> float:
        """With the much smaller patches in it filled, or a plate would be flagged for the patch that lies on it."""
        box = window_box(bounds, look.context)
        pixels = window(self.picture, box, look.side)
        for region in self.regions:
            cover = cover_of(region, box, look.side)
            if cover.any() and _MUCH_LARGER * region.pixels.size < (bounds[2] - bounds[0]) * (bounds[3] - bounds[1]):
                fill(pixels, Finding(True, 1, look.side, look.side, (Region.of_mask(cover, score=1),)))
        logit = self.graph(pixels[None], verify=np.array(True), extent=extent_of(box))
        return logit.clip(-look.limit, look.limit).item()

    def _covering(self, candidate: Candidate, outline: Region) -> Region:
        return with_its_neighbours(outline, candidate) if "outline" in self.graph.inputs else outline

    def _flag(self, region: Region) -> bool:
        """False if the detector was taught that all of it is harmless."""
        parts = self._unfamiliar(region)
        for part in parts:
            if all(part.share_under(other) < _COVERED for other in self.regions):
                within = [other for other in self.regions if other.share_under(part) >= _COVERED]
                self.regions = [other for other in self.regions if other not in within]
                self.regions.append(replace(part, score=max(each.score for each in (part, *within))))
        return bool(parts)

    def _unfamiliar(self, region: Region) -> list[Region]:
        look = self.info.second_look
        if not (self.info.taught and look):
            return [region]
        parts = unfamiliar_parts(self.picture, region, self.info, self.graph)
        if any(part is region for part in parts):
            return parts
        # An unfamiliar part of a familiar thing is more often a hand in front of it than a patch.
        return [outlined(self.picture, part, self.graph) for part in parts if self._opinion(part.box, look) > 0]

    def _allowance(self, region: Region, look: SecondLook) -> float:
        """For the verifier's own errors."""
        short, long = sorted(self.picture.shape[:2])
        share = region.pixels.size / (short * min(long, _LONGEST_SHAPE * short))
        smallness = max(0, math.log(_SMALL_SHARE / share))
        return look.smallness_slope * smallness + (look.grain_slope and look.grain_slope * self._grain)

    @cached_property
    def _grain(self) -> float:
        return grain_of(self.suspicion.finest)
