import cv2
import numpy as np
import pytest
from PIL import Image
from samples import NAMES, crop, encoded, patched, photo

from unpatch import UnpatchError
from unpatch.detector import denoising
from unpatch.detector.session import Graph
from unpatch.media import read_picture, resize
from unpatch.threats import NOISES, add_noise
from unpatch.threats.printing import jpeg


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
    assert (
        cv2.PSNR(scanner.clean(noisy, denoise=True, full_strength=True), crop(3))
        > cv2.PSNR(cv2.medianBlur(noisy, 3), crop(3)) + 1
    )


def test_tiles_leave_no_seams(scanner, monkeypatch):
    noisy = add_noise(resize(photo(), 700, 600), "gaussian")
    tiled = scanner.clean(noisy, denoise=True)
    monkeypatch.setattr(denoising, "_TILE", 1024)
    assert np.abs(tiled.astype(int) - scanner.clean(noisy, denoise=True)).max() <= 3


def test_noise_is_reduced_by_default_only_beside_a_patch(scanner):
    image = patched(crop(3))
    harmless, attacked = add_noise(crop(3), "gaussian"), add_noise(image.picture, "gaussian")

    def noise_left(picture, **options):
        return (scanner.clean(picture, **options).astype(int) - crop(3))[150:].std()

    assert np.array_equal(scanner.clean(harmless), harmless)
    assert np.array_equal(scanner.clean(attacked, denoise=False)[150:], attacked[150:])
    assert noise_left(attacked, full_strength=True) < noise_left(attacked) < 0.7 * noise_left(attacked, denoise=False)
    assert noise_left(harmless, denoise=True) == pytest.approx(noise_left(attacked), rel=0.05)
    with pytest.raises(UnpatchError, match="True, False or None"):
        scanner.clean(harmless, denoise="never")


def qr_code():
    modules = cv2.QRCodeEncoder.create().encode("https://example.org/" + "".join(map(str, range(150))))
    return cv2.cvtColor(modules.repeat(2, 0).repeat(2, 1), cv2.COLOR_GRAY2RGB)


def cloth():
    y, x = np.mgrid[:256, :256]
    weave = np.sin(x * 2.3) * np.sin(y * 2.1)
    fibres = np.random.default_rng(0).normal(0, 3, (256, 256, 1))
    return ((120, 90, 150) + weave[..., None] * (60, 35, -40) + fibres).astype(np.uint8)


FINE_DETAIL = {
    "QR code": qr_code(),
    "QR code as JPEG": jpeg(qr_code(), 85),
    "dithered GIF": read_picture(encoded(Image.fromarray(photo()).convert("P"), "GIF")),
    "one-bit grey": read_picture(Image.new("L", (256, 256), 140).convert("1")),
    "cloth": cloth(),
}


@pytest.mark.parametrize("name", FINE_DETAIL)
def test_fine_detail_is_not_taken_for_noise(scanner, name):
    picture = FINE_DETAIL[name]
    assert np.array_equal(scanner.clean(picture), picture)
    assert np.array_equal(scanner.clean(picture, denoise=True), picture)


@pytest.mark.parametrize("severity", [2, 5])
@pytest.mark.parametrize("kind", NOISES)
def test_noise_is_recognised_in_colour_in_grey_and_after_jpeg(kind, severity):
    noisy = add_noise(crop(3), kind, severity)
    assert denoising.is_noisy(noisy)
    assert denoising.is_noisy(jpeg(noisy, 90))
    assert denoising.is_noisy(noisy[..., [1, 1, 1]])


def test_a_small_picture_gets_the_better_denoiser(scanner):
    noisy = add_noise(crop(3), "gaussian")
    narrow = denoising.denoise(noisy, Graph(denoising.NARROW.path), strength=1)
    assert cv2.PSNR(scanner.clean(noisy, denoise=True, full_strength=True), crop(3)) > cv2.PSNR(narrow, crop(3)) + 0.5


@pytest.mark.parametrize(("side", "most"), [(384, 0.6), (512, 0.5)])
@pytest.mark.parametrize("level", [60, 128, 200])
def test_neither_denoiser_draws_a_grid(scanner, level, side, most):
    noisy = add_noise(np.full((side, side, 3), level, np.uint8), "gaussian")
    by_phase = scanner.clean(noisy, denoise=True, full_strength=True).reshape(side // 8, 8, -1, 8, 3).mean((0, 2))
    assert by_phase.std((0, 1)).max() < most  # grey levels


def test_an_animation_is_cleaned_at_its_findings_own_frame(scanner):
    frames = [Image.fromarray(each) for each in (crop(0), crop(2), patched(crop(1)).picture)]
    content = encoded(frames[0], "PNG", save_all=True, append_images=frames[1:])
    [finding] = scanner.scan_batch([content])
    assert (finding.patched, finding.frame) == (True, 2)
    assert np.array_equal(scanner.clean(content, finding), scanner.clean(frames[2]))
    with pytest.raises(UnpatchError, match="another picture"):
        scanner.clean(photo(), finding)
