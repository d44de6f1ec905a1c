"""Redraws a patch's outline at the picture's own resolution. The localiser's is only as fine as its cells."""

from dataclasses import replace

import cv2
import numpy as np

from unpatch.detector.findings import Region
from unpatch.detector.proposals import Proposal, without_holes
from unpatch.detector.session import Stages
from unpatch.detector.windows import window, window_box
from unpatch.media import Box, Picture, resize

_CONTEXT = 1.55  # A window's side, over the region's.
_MOST_PASSES = 3  # A patch that runs out of its window is followed this often.
_EDGE_SHARE = 0.15  # It runs out where it covers this much of one of the window's sides.
_LEAST_KEPT = 0.4  # of the region. An outline that drops more of it is not believed.
_CONVEX = 0.92  # of its hull, which one patch fills
_ONE_PATCH = 0.8  # of its proposal, which it covers


def outlined(picture: Picture, region: Region, graph: Stages) -> Region:
    """The region as the detector's outliner draws it, if it has one."""
    if "outline" not in graph.inputs:
        return region
    for _ in range(_MOST_PASSES):
        box, pixels, rough = outliner_inputs(picture, region, graph.inputs["rough"].shape[1])
        [logits] = graph(pixels[None], outline=np.array(True), rough=rough[None])
        inside = _touching(logits > 0, rough > 127)
        if np.count_nonzero(inside & (rough > 127)) <= _LEAST_KEPT * np.count_nonzero(rough > 127):
            break
        region = _region(np.where(inside, logits.clip(0.01), -np.abs(logits)), box, picture, region)
        if max(edge.mean() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1])) < _EDGE_SHARE:
            break
    return region


def with_its_neighbours(outline: Region, proposal: Proposal) -> Region:
    """Of patches that touch, the outliner draws only some, or cuts their corners. Those get a generous shape too."""
    edges = np.vstack(cv2.findContours(outline.pixels.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    is_convex = np.count_nonzero(outline.pixels) >= _CONVEX * cv2.contourArea(cv2.convexHull(edges))
    if not proposal.is_clear or (is_convex and proposal.region(score=0).share_under(outline) >= _ONE_PATCH):
        return outline
    return outline.joined_with(replace(proposal, cells=cv2.dilate(proposal.cells, None)).region(score=0))


def outliner_inputs(picture: Picture, region: Region, side: int) -> tuple[Box, Picture, np.ndarray]:
    """A window's box, its pixels, and the region drawn on it in white."""
    box = window_box(region.box, _CONTEXT)
    inner = region.box.within(box).scaled(side / box.width, side / box.height)
    rough = np.zeros((side, side), np.uint8)
    part = rough[inner.union(Box.sized(inner.left, inner.top, 1, 1)).slices]  # A sliver keeps one pixel.
    part[:] = resize(region.pixels.astype(np.uint8) * 255, *part.shape[::-1])
    return box, window(picture, box, side), rough


def _touching(inside: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """The parts that overlap the region, without their holes. A patch beside it has a region of its own."""
    _, labels = cv2.connectedComponents(inside.view(np.uint8))
    return without_holes(np.isin(labels, labels[rough & inside]))


def _region(logits: np.ndarray, box: Box, picture: Picture, rough: Region) -> Region:
    height, width = picture.shape[:2]
    cell = (box.width / logits.shape[1], box.height / logits.shape[0])
    return Proposal(0, logits, (box.left, box.top), cell, (width, height)).region(rough.score)
