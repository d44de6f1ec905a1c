import errno
import io
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from samples import crop, encoded, files_under, patched, photo, records, run

from unpatch import DiskFullError
from unpatch.media import read_picture, write_png
from unpatch.threats import add_noise

PATCHED = patched(crop(1)).picture
AWAY = np.s_[150:]  # Rows that the patch is not in.
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def cleaned(tmp_path, name, content, *options):
    (tmp_path / name).write_bytes(content)
    [row] = records(run("clean", tmp_path / name, "--out", tmp_path / "out", "--format", "jsonl", *options))
    return row, Path(row["output"])


def animation(*pictures):
    return encoded(pictures[0], "GIF", save_all=True, append_images=list(map(Image.fromarray, pictures[1:])))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jpg", encoded(crop(0), "JPEG", icc_profile=PROFILE)),
        ("noisy.png", encoded(add_noise(crop(0), "gaussian"))),
        ("a.gif", animation(crop(0), crop(2))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_without_a_patch_is_copied_byte_for_byte(tmp_path, name, content):
    row, output = cleaned(tmp_path, name, content)
    assert (output.name, output.read_bytes()) == (name, content)
    assert (row["filled"], row["denoised"], row["copied"]) == (0, False, True)


def test_each_record_says_what_was_done(tmp_path):
    noisy = add_noise(crop(0), "gaussian")
    for name, picture in {"a": crop(0), "b": PATCHED, "c": add_noise(PATCHED, "gaussian"), "d": noisy}.items():
        write_png(tmp_path / "in" / f"{name}.png", picture)
    for options, expected in {
        (): ["copied", "filled 1", "filled 1, noise reduced", "copied"],
        ("--denoise",): ["copied", "filled 1", "filled 1, noise reduced", "noise reduced"],
        ("--no-denoise",): ["copied", "filled 1", "filled 1", "copied"],
    }.items():
        result = run("clean", tmp_path / "in", "--out", tmp_path / f"out{options}", *options)
        assert [line[:24].strip() for line in result.stdout.splitlines()] == expected


@pytest.mark.parametrize(("name", "kind"), [("a.png", "PNG"), ("a.tif", "TIFF"), ("a.webp", "WEBP")])
def test_a_cleaned_picture_keeps_its_alpha_and_profile(scanner, tmp_path, name, kind):
    alpha = np.tile(np.arange(1, 225, dtype=np.uint8), (224, 1))
    content = encoded(np.dstack([PATCHED, alpha]), kind, icc_profile=PROFILE, lossless=True)
    with Image.open(cleaned(tmp_path, name, content)[1]) as image:
        assert image.info["icc_profile"] == PROFILE
        assert np.array_equal(image, np.dstack([scanner.clean(PATCHED), alpha]))


def test_a_cleaned_jpeg_stays_a_jpeg_of_its_size_with_its_exif_and_upright(scanner, tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "A maker"})
    content = encoded(np.rot90(PATCHED[:208]), "JPEG", quality=85, exif=exif, icc_profile=PROFILE)
    _, output = cleaned(tmp_path, "a.JPG", content)
    with Image.open(output) as image:
        assert (output.name, image.format, image.size) == ("a.JPG", "JPEG", (224, 208))
        assert (dict(image.getexif()), image.info["icc_profile"]) == ({0x010F: "A maker"}, PROFILE)
    assert output.stat().st_size < 1.1 * len(content)
    assert cv2.PSNR(read_picture(output)[AWAY], read_picture(content)[AWAY]) > 38
    assert not scanner.scan(output).patched


@pytest.mark.parametrize(("mode", "kind"), [("L", "PNG"), ("LA", "PNG"), ("CMYK", "TIFF")])
def test_a_cleaned_picture_keeps_its_mode(scanner, tmp_path, mode, kind):
    original = Image.fromarray(PATCHED).convert(mode)
    row, output = cleaned(tmp_path, f"a.{kind}", encoded(original, kind))
    with Image.open(output) as image:
        assert (row["filled"], image.mode) == (1, mode)
        assert np.array_equal(np.asarray(image)[AWAY], np.asarray(original)[AWAY])
    assert not scanner.scan(output).patched


def test_a_cleaned_png_keeps_its_sixteen_bits_and_profile(scanner, tmp_path):
    values = PATCHED.astype(np.uint16) * 16 + np.random.default_rng(0).integers(16, size=PATCHED.shape, dtype=np.uint16)
    tags = [np.frombuffer(PROFILE, np.uint8)]
    content = cv2.imencodeWithMetadata(".png", values[..., ::-1], [cv2.IMAGE_METADATA_ICCP], tags)[1].tobytes()
    _, output = cleaned(tmp_path, "a.png", content)
    after = cv2.imread(str(output), cv2.IMREAD_UNCHANGED)[..., ::-1]
    assert (np.array_equal(after[AWAY], values[AWAY]), after.max() < 4096) == (True, True)
    assert np.abs(read_picture(output).astype(int) - scanner.clean(content)).max() <= 1
    with Image.open(output) as image:
        assert image.info["icc_profile"] == PROFILE


def test_a_cleaned_float_tiff_stays_float(scanner, tmp_path):
    values = PATCHED / np.float32(255)
    tifffile.imwrite(buffer := io.BytesIO(), values, photometric="rgb", iccprofile=PROFILE)
    with tifffile.TiffFile(cleaned(tmp_path, "a.tif", buffer.getvalue())[1]) as tiff:
        assert (tiff.pages[0].dtype, tiff.pages[0].iccprofile) == (np.float32, PROFILE)
        assert np.allclose(tiff.asarray(), scanner.clean(PATCHED) / 255)


def test_an_animation_with_a_patch_becomes_its_frames(scanner, tmp_path):
    (tmp_path / "a.gif").write_bytes(animation(crop(0), PATCHED))
    rows = records(run("clean", tmp_path / "a.gif", "--out", tmp_path / "out", "--format", "jsonl"))
    assert [(Path(row["output"]).name, row["filled"]) for row in rows] == [
        ("a.gif.000000.png", 0),
        ("a.gif.000001.png", 1),
    ]
    assert not scanner.scan(rows[1]["output"]).patched


def test_inputs_with_one_name_get_two_outputs_and_nothing_is_replaced(tmp_path):
    write_png(tmp_path / "in/a/x.png", patched().picture)
    write_png(tmp_path / "in/b/x.png", photo())
    (tmp_path / "in/b/x.bmp").write_bytes(encoded(PATCHED, "BMP"))
    inputs = files_under(tmp_path / "in")
    for _ in range(2):
        assert run("clean", tmp_path / "in/a", tmp_path / "in/b", "--out", tmp_path / "out").exit_code == 0
    assert set(files_under(tmp_path / "out")) == {"a/x.png", "b/x.png", "b/x.bmp.png"}
    for out in ("in/a", "in/b"):
        assert run("clean", tmp_path / "in/a", "--out", tmp_path / out).exit_code == 2
    assert files_under(tmp_path / "in") == inputs


@pytest.mark.parametrize("pattern", ["", "/**", "/**/*.*"])
def test_outputs_are_never_inputs(tmp_path, pattern):
    write_png(tmp_path / "sub/a.png", crop(0))
    (tmp_path / "b.bmp").write_bytes(encoded(PATCHED, "BMP"))
    for _ in range(2):
        assert run("clean", f"{tmp_path}{pattern}", "--out", tmp_path / "z").exit_code == 0
    assert set(files_under(tmp_path / "z")) == {"sub/a.png", "b.bmp.png"}


def test_the_output_folder_may_hold_the_input_folder(tmp_path):
    write_png(tmp_path / "in/a.png", crop(0))
    assert run("clean", tmp_path / "in", "--out", tmp_path).exit_code == 0
    assert set(files_under(tmp_path)) == {"in/a.png", "a.png"}


def test_photos_that_lie_in_the_output_folder_are_scanned_or_refused_by_name(tmp_path):
    write_png(tmp_path / "a.png", crop(0))
    write_png(tmp_path / "z/holiday.png", PATCHED)
    refused = run("clean", tmp_path, "--out", tmp_path / "z")
    assert (refused.exit_code, "holiday.png: it lies in the output folder" in refused.stderr) == (2, True)
    (tmp_path / "z/a.png").unlink()
    for _ in range(2):
        rows = records(run("scan", tmp_path, "--masks", tmp_path / "z", "--format", "jsonl"))
        assert [(Path(row["source"]).name, row["patched"]) for row in rows] == [("a.png", False), ("holiday.png", True)]


def test_the_longest_file_name_gets_its_outputs(tmp_path):
    (tmp_path / "in").mkdir()
    for last in "ab":
        (tmp_path / "in" / f"{'é' * 125}{last}.bmp").write_bytes(encoded(PATCHED, "BMP"))
    assert run("clean", tmp_path / "in", "--out", tmp_path / "out").exit_code == 0
    assert run("scan", tmp_path / "in", "--masks", tmp_path / "masks").exit_code == 1
    assert [len(files_under(tmp_path / name)) for name in ("out", "masks")] == [2, 2]


def test_a_full_disk_is_named_and_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    def fill_up(*arguments):
        [path] = [each for each in arguments if str(each).endswith(".partial")]
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    write_png(tmp_path / "a.png", crop(0))
    monkeypatch.setattr(shutil, "copyfile", fill_up)
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    result = run("clean", tmp_path / "a.png", "--out", tmp_path / "out")
    assert (result.exit_code, "the disk is full" in result.stderr, files_under(tmp_path / "out")) == (2, True, {})
    with pytest.raises(DiskFullError) as raised:
        write_png(tmp_path / "b.png", crop(0))
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), DiskFullError)
