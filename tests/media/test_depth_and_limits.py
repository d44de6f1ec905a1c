import io
import pickle
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image
from samples import crop, encoded, patched

from unpatch import DamagedFileError, Scanner, TooLargeError, UnpatchError, UnsupportedFileError
from unpatch.media import Limits, read_frames, read_picture

PICTURE = patched(crop(1)).picture
GREY = PICTURE[..., 1]


def deep_png(values):
    return cv2.imencode(".png", values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


def deep_tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, photometric="rgb" if values.ndim == 3 else None, **options)
    return buffer.getvalue()


def assert_reads_as(content, original):
    assert np.abs(read_picture(content).astype(int) - np.atleast_3d(original)).max() <= 1


@pytest.mark.parametrize("encode", [deep_png, deep_tiff])
@pytest.mark.parametrize("original", [GREY, PICTURE], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_in_sixteen_read_as_the_original(encode, original, bits):
    assert_reads_as(encode((original / 255 * (2**bits - 1)).round().astype(np.uint16)), original)


@pytest.mark.parametrize("original", [GREY, PICTURE], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("dtype", "white"),
    [
        ("int16", 4095),
        ("int32", 255),
        ("int32", 65535),
        ("uint32", 2**32 - 1),
        ("float32", 1),
        ("float32", 255),
        ("float64", 1),
    ],
)
def test_integer_and_float_tiff_read_as_the_original(original, dtype, white):
    assert_reads_as(deep_tiff((original / 255 * white).astype(dtype), compression="lzw"), original)


def test_planes_signed_values_hot_pixels_and_dark_pictures_read_as_the_original():
    assert_reads_as(deep_tiff(PICTURE.transpose(2, 0, 1).astype(np.uint16) * 16, planarconfig="separate"), PICTURE)
    assert np.corrcoef(read_picture(deep_tiff(GREY / np.float32(128) - 1))[..., 0].ravel(), GREY.ravel())[0, 1] > 0.99
    hot = GREY.astype(np.uint16) * 16
    hot[0, 0] = 65535
    assert np.abs(read_picture(deep_png(hot))[1:, :, 0].astype(int) - GREY[1:]).max() <= 1
    assert_reads_as(deep_png((PICTURE // 8).astype(np.uint16) * 257), PICTURE // 8)


@pytest.mark.parametrize("second", [PICTURE, GREY.astype(np.uint16) * 257], ids=["colour", "deep grey"])
def test_each_picture_of_a_ppm_file_is_read(second):
    first = np.frombuffer(b"P6 1 1 255\n" * 300, np.uint8).reshape(10, 110, 3)  # Pixels that look like a header.
    frames = list(read_frames(encoded(first, "PPM") + encoded(second, "PPM")))
    assert [(number, picture.shape[:2]) for number, picture in frames] == [(0, (10, 110)), (1, (224, 224))]


@pytest.mark.parametrize("kind", ["TIFF", "PNG"])
def test_a_file_cut_at_a_pages_boundary_is_an_error_after_the_pages_read(kind):
    content = encoded(crop(0), kind, save_all=True, append_images=[Image.fromarray(crop(1)), Image.fromarray(crop(2))])
    end = content.rindex(b"fcTL") - 4 if kind == "PNG" else tifffile.TiffFile(io.BytesIO(content)).pages[2].offset
    frames = read_frames(content[:end])
    assert [next(frames)[0], next(frames)[0]] == [0, 1]
    with pytest.raises(DamagedFileError):
        next(frames)


def exif(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + fields + bytes(4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("tags", "turned"),
    [
        (exif((0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"72"), (0x010F, 11, 1, b"\0\0\x80?")), True),
        (exif((0x0112, 2, 2, b"6")), True),
        (exif((0x0112, 7, 1, b"\6")), True),
        (exif((0x0112, 2, 3, b"up")), False),
        (b"Exif\0\0this is not TIFF", False),
    ],
    ids=["odd types", "text orientation", "byte orientation", "nonsense orientation", "not TIFF"],
)
def test_odd_exif_is_read_as_far_as_it_can_be(kind, tags, turned):
    assert read_picture(encoded(PICTURE[:100], kind, exif=tags)).shape[:2] == ((224, 100) if turned else (100, 224))


def test_a_colour_profile_of_several_megabytes_is_no_damage():
    assert np.array_equal(read_picture(encoded(PICTURE, icc_profile=bytes(5_000_000))), PICTURE)


@pytest.mark.parametrize("hidden", ["pillow_heif", "pi_heif"])
def test_heic_opens_upright_through_either_plugin(tmp_path, hidden):
    stored = np.ascontiguousarray(np.rot90(PICTURE[:160]))
    heif = pillow_heif.from_bytes("RGB", stored.shape[1::-1], stored.tobytes())
    heif.save(path := tmp_path / "IMG_0001.HEIC", quality=90, exif=exif((0x0112, 3, 1, b"\6")))
    code = f"import sys; sys.modules[{hidden!r}] = None; from unpatch.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "scan", path, "--format", "jsonl"], capture_output=True)
    assert (result.returncode, b'"width": 224, "height": 160' in result.stdout) == (1, True)


def blank_png(width, height):
    """One bit a pixel, and a few kilobytes however large."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    rows = zlib.compress(bytes(height * (1 + width // 8)))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + rows) + chunk(b"IEND")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
def test_a_raised_pixel_limit_holds_and_memory_stays_near_the_pictures_size(tmp_path):
    (path := tmp_path / "a.png").write_bytes(blank_png(16_000, 12_504))
    code = (
        "import re, sys, unpatch, PIL.Image; own = PIL.Image.MAX_IMAGE_PIXELS;"
        r"peak = lambda: int(re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1]);"
        "scanner = unpatch.Scanner(max_pixels=300_000_000); before = peak();"
        "print(scanner.scan(sys.argv[1]).width, PIL.Image.MAX_IMAGE_PIXELS == own, peak() - before)"
    )
    width, limit_kept, kilobytes = subprocess.check_output([sys.executable, "-W", "error", "-c", code, path]).split()
    assert (width, limit_kept) == (b"16000", b"True")
    assert int(kilobytes) * 1024 < 2 * 3 * 16_000 * 12_504


@pytest.mark.parametrize("kind", ["GIF", "TIFF"])
@pytest.mark.parametrize(("limits", "cause"), [(Limits(frames=29), "29 frames"), (Limits(pixels=2000), "together")])
def test_too_many_frames_or_pixels_in_all_are_refused_before_any_frame(kind, limits, cause):
    frames = [Image.new("L", (32, 32), level) for level in range(30)]
    with pytest.raises(TooLargeError, match=cause):
        next(read_frames(encoded(frames[0], kind, save_all=True, append_images=frames[1:]), limits))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (blank_png(16_000, 16_000), TooLargeError),
        (encoded(PICTURE)[:9000], DamagedFileError),
        (encoded(PICTURE, "JPEG")[:20], DamagedFileError),
        (b"", DamagedFileError),
        (b"<html>", UnsupportedFileError),
    ],
    ids=["large", "truncated", "header", "empty", "text"],
)
def test_each_cause_has_its_own_error_which_pickles(tmp_path, content, kind):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UnpatchError) as raised:
        read_picture(tmp_path / "a.png")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), "a.png" in str(copy)) == (kind, str(raised.value), True)


def test_limits_survive_pickling():
    assert pickle.loads(pickle.dumps(Scanner(max_pixels=9, max_frames=7))).limits == Limits(9, 7)
