import cv2
import numpy as np
import pytest
from samples import NAMES, crop, encoded, files_under, patched, photo, run

from unpatch.detector import cleaning
from unpatch.media import read_picture, resize, write_png
from unpatch.threats import NOISES, add_noise


@pytest.mark.parametrize("name", NAMES)
def test_a_clean_photo_comes_back_pixel_for_pixel(scanner, name):
    cleaned = scanner.clean(photo(name))
    assert np.array_equal(cleaned, photo(name))
    assert not np.shares_memory(cleaned, photo(name))


def test_a_patch_is_filled_and_the_rest_is_untouched(scanner):
    image = patched()
    cleaned = scanner.clean(image.picture)
    changed = (cleaned != image.picture).any(axis=2)
    assert changed[image.mask].mean() > 0.98
    assert changed.sum() < 1.7 * image.mask.sum()
    assert not scanner.scan(cleaned).patched


@pytest.mark.parametrize("severity", [1, 2, 5])
@pytest.mark.parametrize("kind", NOISES)
def test_denoising_beats_a_median_filter_without_knowing_the_noise(scanner, kind, severity):
    noisy = add_noise(crop(3), kind, severity)
    assert cv2.PSNR(scanner.clean(noisy), crop(3)) > cv2.PSNR(cv2.medianBlur(noisy, 3), crop(3)) + 1


def test_tiles_leave_no_seams(scanner, monkeypatch):
    noisy = add_noise(resize(photo(), 700, 600), "gaussian")
    tiled = scanner.clean(noisy)
    monkeypatch.setattr(cleaning, "_TILE", 1024)
    assert np.abs(tiled.astype(int) - scanner.clean(noisy)).max() <= 3


def test_inputs_with_one_name_get_two_outputs_and_nothing_is_replaced(tmp_path):
    write_png(tmp_path / "in/a/x.png", patched().picture)
    write_png(tmp_path / "in/b/x.png", photo())
    (tmp_path / "in/b/x.jpg").write_bytes(encoded(photo(), "JPEG"))
    inputs = files_under(tmp_path / "in")
    for _ in range(2):
        assert run("clean", tmp_path / "in/a", tmp_path / "in/b", "--out", tmp_path / "out").exit_code == 0
    assert set(files_under(tmp_path / "out")) == {"a/x.png", "b/x.png", "b/x.jpg.png"}
    assert np.array_equal(read_picture(tmp_path / "out/b/x.png"), photo())
    for out in ("in/a", "in/b"):
        assert run("clean", tmp_path / "in/a", "--out", tmp_path / out).exit_code == 2
    assert files_under(tmp_path / "in") == inputs


def test_an_output_folder_among_the_inputs_is_not_read_back(tmp_path):
    write_png(tmp_path / "a.png", crop(0))
    for _ in range(2):
        assert run("clean", tmp_path, "--out", tmp_path / "z").exit_code == 0
    assert set(files_under(tmp_path)) == {"a.png", "z/a.png"}
