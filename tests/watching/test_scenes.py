"""What the watcher makes of a camera's frames, without a camera."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from samples import patched, photo

from unpatch import Scanner
from unpatch.detector import remembering
from unpatch.detector.changes import ShrunkFrames
from unpatch.detector.remembering import SceneScanner
from unpatch.media import resize
from unpatch.metrics import iou
from unpatch.watching import Camera
from unpatch.watching.patch_alerts import PatchAlerts

SCENE = resize(photo("rocket"), 1280, 720)


class CountingGraph:
    def __init__(self, graph):
        self.graph, self.inputs, self.pixels, self.windows = graph, graph.inputs, 0, 0

    def __call__(self, pictures, **stage):
        self.windows += bool(stage)
        self.pixels += 0 if stage else pictures[..., 0].size
        return self.graph(pictures, **stage)


def with_grain(picture, seed):
    return (picture + np.random.default_rng(seed).normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)


def test_only_what_changes_is_scanned_again(scanner):
    graph = CountingGraph(scanner.graph)
    scene = SceneScanner(graph, scanner.info)
    poster = patched(SCENE, (900, 60, 1020, 180))
    first = scene.scan(poster.picture)
    whole, windows = graph.pixels, graph.windows
    assert first == scanner.scan(poster.picture)
    assert all(scene.scan(with_grain(poster.picture, seed)).regions[0].box == first.regions[0].box for seed in range(3))
    assert (graph.pixels, graph.windows) == (whole, windows)
    second = patched(poster.picture, (100, 300, 190, 390))
    assert iou(scene.scan(second.picture).mask, poster.mask | second.mask) > 0.8
    assert graph.pixels < 1.3 * whole
    assert not scene.scan(SCENE).patched


def test_a_frame_that_is_shrunk_piece_by_piece_is_as_if_shrunk_whole():
    frames, moved = ShrunkFrames(), patched(SCENE, (333, 217, 471, 355)).picture
    for frame in (SCENE, moved):
        assert frames.take(frame)
        shrunk = frames.resize(frame, 910, 512)
    assert np.abs(shrunk.astype(int) - resize(moved, 910, 512)).max() <= 1
    assert not frames.take(moved)


def test_a_patch_that_fades_in_by_a_grey_level_a_frame_is_found(scanner, monkeypatch):
    monkeypatch.setattr(remembering, "REFRESH_EVERY", 1000)
    scene, final = SceneScanner(scanner.graph, scanner.info), patched(SCENE, (100, 300, 200, 400))
    for share in np.linspace(0, 1, 120):
        finding = scene.scan(cv2.addWeighted(final.picture, share, SCENE, 1 - share, 0))
    assert iou(finding.mask, final.mask) > 0.7


@pytest.mark.parametrize(
    ("shortfall", "frames", "starts"), [(-1, 2, 1), (-1, 1, 0), (0.5, 6, 0), (0.5, 12, 1), (9, 30, 0)]
)
def test_evidence_adds_up_so_that_a_faint_patch_that_stays_is_caught(shortfall, frames, starts):
    picture = patched(photo("rocket")).picture
    scanner = Scanner(threads=1)
    threshold = scanner.evidence(picture) + shortfall
    calibration = [threshold - 1] * 198 + [threshold]
    scanner.info = replace(scanner.info, calibration=calibration).at_rate(0.005)
    assert scanner.scan(picture).patched == (shortfall < 0)
    alerts = PatchAlerts(Camera("a", "rtsp://127.0.0.1"), scanner, None)
    assert sum(len(alerts.add(picture, picture, frame / 5)) for frame in range(frames)) == starts
