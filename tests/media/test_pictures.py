import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from samples import crop, encoded, patched, photo

from unpatch import UnpatchError
from unpatch.media import list_pictures, read_frames, read_picture
from unpatch.metrics import iou


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
def test_exif_orientation_is_applied_to_size_and_mask(scanner, kind):
    upright, exif = patched(), Image.Exif()
    exif[0x0112] = 6
    finding = scanner.scan(encoded(np.rot90(upright.picture), kind, exif=exif.tobytes()))
    assert (finding.height, finding.width) == upright.mask.shape
    assert iou(finding.mask, upright.mask) > 0.7


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_grey_is_scaled(kind):
    grey = photo()[..., 1]
    assert np.array_equal(read_picture(encoded(grey.astype(np.uint16) * 257, kind))[..., 0], grey)


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("L", "PNG", {}),
        ("CMYK", "JPEG", {}),
        ("CMYK", "TIFF", {}),
        ("P", "PNG", {}),
        ("P", "GIF", {"transparency": 0}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "WEBP", {}),
        ("RGB", "AVIF", {}),
    ],
)
def test_other_modes_and_formats_get_the_original_verdict(scanner, mode, kind, options):
    for picture, verdict in ((photo(), False), (patched().picture, True)):
        assert scanner.scan(encoded(Image.fromarray(picture).convert(mode), kind, **options)).patched is verdict


def test_a_patch_under_transparent_pixels_is_found(scanner):
    image = patched()
    assert scanner.scan(encoded(np.dstack([image.picture, ~image.mask * np.uint8(255)]))).patched


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_a_patch_on_a_later_frame_is_found(scanner, kind):
    later = [Image.fromarray(patched(crop(0)).picture), Image.fromarray(crop(0)[::-1])]
    content = encoded(crop(0), kind, save_all=True, append_images=later)
    assert [finding.patched for finding in scanner.scan_frames(content)] == [False, True, False]
    assert scanner.scan(content).frame == 1


def test_an_mpo_counts_as_its_main_picture():
    content = encoded(photo(), "MPO", save_all=True, append_images=[Image.fromarray(patched().picture)])
    assert [number for number, _ in read_frames(content)] == [None]


def test_every_way_of_giving_a_picture_gives_one_finding(scanner, tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(encoded(patched().picture, "JPEG"))
    with Image.open(path) as image:
        findings = [scanner.scan(each) for each in (path, str(path), path.read_bytes(), image, np.asarray(image))]
    assert findings[0].patched
    assert all(finding == findings[0] and np.array_equal(finding.mask, findings[0].mask) for finding in findings)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", b"", "empty"),
        ("a.jpg", encoded(photo(), "JPEG")[:9000], "truncated"),
        ("a.png", encoded(photo())[:9000], "truncated"),
        ("a.jpg", b"<html>Not found</html>", "not a picture"),
        ("a.HEIC", b"\0\0\0\x18ftypheic" + bytes(64), "damaged"),
        ("a.nef", encoded(photo()[:8, :8], "TIFF"), "RAW"),
        ("a.eps", encoded(photo()[:8, :8], "EPS"), "PostScript"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(scanner, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnpatchError, match=f"{name}: .*{cause}"):
        scanner.scan(tmp_path / name)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP", "PNG"])
def test_missing_pages_are_an_error(scanner, kind):
    later = [Image.fromarray(photo()[::-1]), Image.fromarray(photo()[:, ::-1])]
    content = encoded(photo(), kind, save_all=True, append_images=later)
    with pytest.raises(UnpatchError):
        scanner.scan(content[: len(content) * 3 // 5])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 60_000])
def test_too_many_pixels_are_refused_from_the_header(scanner, side):
    content, header = encoded(photo()[:4, :4]), b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    with pytest.raises(UnpatchError, match="pixel limit"):
        scanner.scan(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


@pytest.mark.parametrize("wrong", [photo() / 255, photo().transpose(2, 0, 1), photo()[..., 0], photo()[None], [[1]]])
def test_other_arrays_are_refused(scanner, wrong):
    with pytest.raises(UnpatchError, match="height x width x RGB"):
        scanner.scan(wrong)


def test_every_sample_format_scans(scanner, data):
    paths = list_pictures(data / "formats")
    assert len(paths) == 210
    assert all(0 < scanner.scan(path).score < 1 for path in paths)
