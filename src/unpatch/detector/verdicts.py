"""Decides which proposals are patches. Each is judged alone, whatever else the picture holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unpatch.detector.denoising import grain_of
from unpatch.detector.detector_file import DetectorInfo, VerifierRule
from unpatch.detector.filling import fill
from unpatch.detector.findings import Finding, Region, score_of
from unpatch.detector.localising import Resize, evidence_maps
from unpatch.detector.outlining import outlined, with_its_neighbours
from unpatch.detector.proposals import EvidenceMaps, Proposal
from unpatch.detector.recognising import unfamiliar_parts
from unpatch.detector.session import Stages
from unpatch.detector.windows import cover_of, extent_of, window, window_box
from unpatch.media import Box, Picture, resize

REFERENCE_AREA = 224 * 224
VERIFICATIONS_PER_AREA = 24
"""The bound on the verifier's work, for each reference area scanned. Proposals past it are flagged, and counted."""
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
        maps = evidence_maps(pictures, info.pyramid, graph, shrink)
        return [judge(*pair, info, graph) for pair in zip(pictures, maps, strict=True)]
    side = info.input_side or 0
    height, width = pictures[0].shape[:2]
    verdicts = []
    for evidence in graph(np.stack([resize(picture, side, side) for picture in pictures])).ravel().tolist():
        whole = Region(Box(0, 0, width, height), score_of(evidence))
        verdicts.append(Verdict(evidence, (whole,) if evidence > info.threshold else ()))
    return verdicts


def judge(picture: Picture, maps: EvidenceMaps, info: DetectorInfo, graph: Stages) -> Verdict:
    return _Verification(picture, maps, info, graph).verdict()


class _Verification:
    """One picture's proposals, strongest first."""

    def __init__(self, picture: Picture, maps: EvidenceMaps, info: DetectorInfo, graph: Stages) -> None:
        assert info.pyramid
        self.picture = picture
        self.maps = maps
        self.info = info
        self.graph = graph
        cells = maps.scales[0].logits
        cells_per_area = REFERENCE_AREA / info.pyramid.stride**2
        judged_cells = min(cells.size, _LONGEST_SHAPE * min(cells.shape) ** 2)
        self.size_allowance = info.size_slope * max(0, math.log(judged_cells / cells_per_area))
        self.verifications_left = VERIFICATIONS_PER_AREA * math.ceil(cells.size / cells_per_area)
        self.regions: list[Region] = []
        self.unverified = 0

    def verdict(self) -> Verdict:
        rule = self.info.verifier
        least = min(rule.reject_below, self.info.threshold + rule.max_adjustment) if rule else self.info.threshold
        highest = min(self.maps.peak - self.size_allowance, least) - (rule.max_adjustment if rule else 0)
        passed = []
        for proposal in self.maps.proposals(self.size_allowance + least):
            rough = proposal.region(score=0)
            if any(rough.share_under(region) >= _COVERED for region in self.regions):
                continue
            evidence, region = self._weigh(proposal, rough)
            if evidence <= self.info.threshold:
                passed.append((evidence, region.box))
            elif not self._flag(replace(self._covering(proposal, region), score=score_of(evidence))):
                continue
            highest = max(highest, evidence)
        regions = tuple(sorted(self.regions, key=lambda region: -region.score))
        return Verdict(highest, regions, self.unverified, max(passed)[1] if passed else None)

    def _weigh(self, proposal: Proposal, rough: Region) -> tuple[float, Region]:
        """Its evidence, and its outline."""
        rule = self.info.verifier
        evidence = proposal.evidence - self.size_allowance
        if rule is None:
            return evidence, rough
        if evidence <= rule.reject_below:
            return evidence - rule.max_adjustment, rough
        if evidence < rule.accept_above and not self.verifications_left:
            evidence += rule.max_adjustment - self._allowance(rough, rule)
            if evidence > self.info.threshold:
                self.unverified += 1
            return evidence, rough
        region = outlined(self.picture, rough, self.graph)
        if evidence >= rule.accept_above:
            return evidence + rule.max_adjustment - self._allowance(region, rule), region
        self.verifications_left -= 1
        logit = self._verify(region.box if "outline" in self.graph.inputs else proposal.bounds, rule)
        if evidence > rule.accept_above / 2 and (detail := self._detail(proposal)):
            logit = max(logit, self._verify(detail, rule))
        return evidence + rule.weight * logit - self._allowance(region, rule), region

    def _detail(self, proposal: Proposal) -> Box | None:
        """A part of a proposal that is so large for its scale that a window on all of it would blur what was seen."""
        if max(proposal.cells.shape) <= _MOST_CELLS or "outline" not in self.graph.inputs:
            return None
        reach = round(_DETAIL_CELLS * proposal.cell[0] / 2)
        bounds = proposal.bounds
        x = round(min(max(proposal.peak[0], bounds.left + reach), bounds.right - reach))
        y = round(min(max(proposal.peak[1], bounds.top + reach), bounds.bottom - reach))
        return Box(max(bounds.left, x - reach), max(bounds.top, y - reach), x + reach, y + reach)

    def _verify(self, bounds: Box, rule: VerifierRule) -> float:
        """Much smaller patches in the window are filled, or a plate would be flagged for the one on it."""
        box = window_box(bounds, rule.context)
        pixels = window(self.picture, box, rule.side)
        for region in self.regions:
            cover = cover_of(region, box, rule.side)
            if cover.any() and _MUCH_LARGER * region.pixels.size < bounds.area:
                fill(pixels, Finding(True, 1, rule.side, rule.side, (Region.of_mask(cover, score=1),)))
        logit = self.graph(pixels[None], verify=np.array(True), extent=extent_of(box))
        return logit.clip(-rule.limit, rule.limit).item()

    def _covering(self, proposal: Proposal, outline: Region) -> Region:
        return with_its_neighbours(outline, proposal) if "outline" in self.graph.inputs else outline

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
        rule = self.info.verifier
        if not (self.info.taught and rule):
            return [region]
        parts = unfamiliar_parts(self.picture, region, self.info, self.graph)
        if any(part is region for part in parts):
            return parts
        # An unfamiliar part of a familiar thing is more often a hand in front of it than a patch.
        return [outlined(self.picture, part, self.graph) for part in parts if self._verify(part.box, rule) > 0]

    def _allowance(self, region: Region, rule: VerifierRule) -> float:
        """For the verifier's own errors."""
        short, long = sorted(self.picture.shape[:2])
        share = region.pixels.size / (short * min(long, _LONGEST_SHAPE * short))
        smallness = max(0, math.log(_SMALL_SHARE / share))
        return rule.smallness_slope * smallness + (rule.grain_slope and rule.grain_slope * self._grain)

    @cached_property
    def _grain(self) -> float:
        return grain_of(self.maps.finest)
