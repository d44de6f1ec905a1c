import pytest
from samples import patch_folder, photo_folder

from unpatch.benchmark import FeatureCache
from unpatch.threats import PatchDataset, load_patches


@pytest.fixture(scope="package")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark")
    return PatchDataset(photo_folder(folder / "photos", 20), load_patches(patch_folder(folder / "patches")), 10, 10)


@pytest.fixture(scope="package")
def cache(tmp_path_factory):
    return FeatureCache(tmp_path_factory.mktemp("cache"), "cpu")
