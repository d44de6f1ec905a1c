import csv
import hashlib
import shutil
from collections import Counter

import numpy as np
import pytest
from samples import files_under, patch_folder, photo_folder, run
from torch.utils.data import DataLoader

from unpatch import UnpatchError
from unpatch.threats import PatchDataset, SavedDataset, load_patches, patch_sets, write_dataset


@pytest.fixture
def dataset(tmp_path):
    return PatchDataset(photo_folder(tmp_path / "photos", 10), load_patches(patch_folder(tmp_path / "patches")), 5, 5)


def test_counts_follow_table_2_and_no_photo_is_on_both_sides(dataset):
    counts = Counter((sample.split, bool(sample.patch), bool(sample.noise)) for sample in dataset.samples)
    assert list(counts.values()) == [3, 2, 2 * 3, 3 * 2, 2 * 2, 2 * 2 * 3]
    assert len({(sample.photo, sample.split, bool(sample.patch)) for sample in dataset.samples}) == 10


def test_a_copy_of_a_photo_counts_once(dataset):
    shutil.copy(dataset.folder / "000.png", dataset.folder / "copy.png")
    with pytest.raises(UnpatchError, match="10 different photos, and 11 are needed"):
        PatchDataset(dataset.folder, load_patches(dataset.folder.parent / "patches"), 6, 5)


def test_no_two_images_share_a_placement_or_a_noise_field(dataset):
    examples = list(dataset)
    masks = [example.mask.tobytes() for example in examples if example.patched]
    assert len(set(masks)) == len(masks)
    first, second = (np.isin(e.picture, (0, 255)) for e in examples if e.noise == "impulse" and not e.patched)
    assert (first & second).sum() < 0.3 * first.sum()


def test_any_worker_count_and_a_resumed_run_give_the_same_bytes(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "one", workers=1)

    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(dataset, tmp_path / "eight", 1, interrupt)
    assert not (tmp_path / "eight/manifest.csv").exists()
    options = ("--patches", tmp_path / "patches", "--clean", 5, "--patched", 5, "--out", tmp_path / "eight")
    assert run("dataset", dataset.folder, *options, "--workers", 8).exit_code == 0
    assert files_under(tmp_path / "one") == files_under(tmp_path / "eight")
    assert "other settings" in run("dataset", dataset.folder, *options, "--seed", 1).stderr


def test_what_is_written_is_what_is_streamed(dataset, tmp_path):
    write_dataset(dataset, tmp_path / "out")
    with (tmp_path / "out/manifest.csv").open() as manifest:
        assert next(csv.reader(manifest)) == ["file", "photo", "split", "patch", "noise", "mask"]
    for streamed, saved in zip(dataset, SavedDataset(tmp_path / "out"), strict=True):
        assert all(np.array_equal(a, b) for a, b in zip(streamed, saved, strict=True))


def test_it_serves_a_dataloader(dataset):
    [batch] = DataLoader(dataset, len(dataset), num_workers=1)
    assert np.array_equal(batch.picture, [example.picture for example in dataset])


def test_an_unreadable_photo_stops_the_job_before_it_writes(dataset, tmp_path):
    (dataset.folder / "003.png").write_bytes(b"no")
    result = run(
        "dataset",
        dataset.folder,
        "--patches",
        tmp_path / "patches",
        "--clean",
        5,
        "--patched",
        5,
        "--out",
        tmp_path / "out",
    )
    assert (result.exit_code, "003.png" in result.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_the_archive_holds_the_published_patches(data):
    archive = load_patches(data / "imagenet-patch-archive/imagenet_patch.gz")
    for ours, published in zip(archive, load_patches(data / "imagenet-patch"), strict=True):
        assert (ours.name, ours.target) == (published.name, published.target)
        assert np.array_equal(ours.rgba, published.rgba)


def test_another_archive_is_not_opened(tmp_path):
    (tmp_path / "patches.gz").write_bytes(b"anything")
    with pytest.raises(UnpatchError, match="SHA-256"):
        load_patches(tmp_path / "patches.gz")


def test_only_a_whole_download_is_cached(tmp_path, monkeypatch):
    source, cached = tmp_path / "source.gz", tmp_path / "unpatch/imagenet_patch.gz"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(patch_sets, "ARCHIVE_URL", source.as_uri())
    monkeypatch.setattr(patch_sets, "ARCHIVE_SHA256", hashlib.sha256(b"whole").hexdigest())
    monkeypatch.setattr(patch_sets, "_read_archive", lambda path: path.read_bytes())
    for _missing_then_partial in range(2):
        with pytest.raises(UnpatchError, match="--patches"):
            load_patches()
        assert not cached.exists()
        source.write_bytes(b"who")
    source.write_bytes(b"whole")
    assert load_patches() == cached.read_bytes() == b"whole"
