import os
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import NAMES, PATCH, crop, patched, photo

from unpatch import Scanner, UnpatchError
from unpatch.media import resize
from unpatch.metrics import iou
from unpatch.threats import NOISES, Placement, add_noise, paste_all


@pytest.mark.parametrize("name", NAMES)
def test_a_clean_photo_has_no_regions_and_an_empty_mask(scanner, name):
    finding = scanner.scan(photo(name))
    assert (finding.patched, finding.regions, finding.mask.any()) == (False, (), False)
    assert finding.mask.shape == photo(name).shape[:2]
    assert 0 < finding.score <= scanner.threshold


@pytest.mark.parametrize("noise", NOISES)
def test_noise_neither_hides_nor_fakes_a_patch(scanner, noise):
    image = patched(crop(1))
    assert iou(scanner.scan(add_noise(image.picture, noise)).mask, image.mask) > 0.75
    assert not scanner.scan(add_noise(crop(1), noise)).patched


@pytest.mark.parametrize(
    ("size", "box"),
    [
        ((64, 48), (4, 4, 36, 36)),
        ((333, 257), (273, 197, 333, 257)),
        ((1920, 1080), (0, 500, 90, 590)),
        ((1920, 1080), (600, 200, 1200, 800)),
        ((8000, 6000), (7400, 0, 8000, 600)),
        ((6000, 300), (2010, 0, 2090, 80)),
        ((300, 6000), (220, 5920, 300, 6000)),
    ],
)
def test_patches_are_found_at_any_size_and_in_corners(scanner, size, box):
    image = patched(resize(photo("cat"), *size), box)
    finding = scanner.scan(image.picture)
    assert iou(finding.mask, image.mask) > 0.65
    assert np.abs(np.subtract(finding.regions[0].box, box)).max() < 0.25 * (box[2] - box[0])


@given(width=st.integers(1, 300) | st.just(5000), height=st.integers(1, 300))
def test_any_shape_scans_and_cleans(scanner, width, height):
    picture = np.random.default_rng(width).integers(256, size=(height, width, 3), dtype=np.uint8)
    finding = scanner.scan(picture)
    assert finding.mask.shape == (height, width)
    assert finding.patched == finding.mask.any() == (finding.score > scanner.threshold)
    assert scanner.clean(picture, finding).shape == picture.shape


def test_each_patch_gets_a_region_most_suspect_first(scanner):
    boxes = [(20, 20, 90, 90), (480, 290, 570, 380)]
    finding = scanner.scan(paste_all(photo(), [(PATCH, Placement.in_box(box)) for box in boxes]).picture)
    assert np.abs(np.subtract(sorted(region.box for region in finding.regions), boxes)).max() < 12
    assert finding.score == finding.regions[0].score >= finding.regions[1].score


def test_batches_give_the_same_findings_as_single_pictures():
    scanner, pictures = Scanner(), [crop(0), patched(crop(1)).picture, photo(), patched().picture, crop(2)]
    singly, scanner.batch_size = [scanner.scan(picture) for picture in pictures], 16
    together = scanner.scan_batch(pictures)
    assert [finding.score for finding in together] == pytest.approx([finding.score for finding in singly], abs=1e-4)
    assert [finding.patched for finding in together] == [False, True, False, True, False]


def test_the_false_alarm_rate_moves_the_threshold_and_survives_pickling(scanner):
    loose = pickle.loads(pickle.dumps(Scanner(false_alarm_rate=0.9)))
    assert loose.threshold < scanner.threshold
    findings = loose.scan_batch(map(crop, range(12)))
    assert any(finding.patched for finding in findings)
    assert all(finding.patched == (finding.score > loose.threshold) for finding in findings)


def test_cuda_is_a_clear_error_where_it_cannot_be_had(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(UnpatchError, match="onnxruntime-gpu"):
        Scanner(device="cuda")


def test_scanning_and_cleaning_load_no_extra(tmp_path):
    code = (
        "import sys, unpatch.cli.listing, unpatch.demo as d, pathlib;"
        f"unpatch.Scanner().clean(d.write_demo_pictures(pathlib.Path({str(tmp_path)!r})) / 'coffee-patch-noise.png');"
        "print({'torch', 'sklearn', 'scipy', 'av', 'ray', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_onnx_runtimes_telemetry_is_switched_off_before_it_loads():
    code = "import os, sys, unpatch; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=environment).split() == ["1", "False"]


def test_the_shipped_weights_stay_under_60_mb(scanner):
    assert sum(path.stat().st_size for path in scanner.path.parent.iterdir()) < 60e6
