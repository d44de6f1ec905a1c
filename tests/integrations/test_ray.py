"""Real clusters on loopback: two nodes started here, and the one that `--ray local` starts."""

import os
import signal
import socket
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import ray
from samples import crop, files_under, patch_folder, patched, photo_folder, run

from unpatch import UnpatchError
from unpatch.benchmark import FeatureCache
from unpatch.integrations.ray import local_cluster, ray_cluster
from unpatch.media import list_pictures, write_png
from unpatch.models.encoders import load_encoder
from unpatch.scanning import scan_files
from unpatch.threats import PatchDataset, load_patches, write_dataset


@pytest.fixture
def photos(tmp_path):
    write_png(tmp_path / "photos/patched.png", patched().picture)
    return photo_folder(tmp_path / "photos", 30)


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls):
        with local_cluster([1, 1]) as nodes, ray_cluster(nodes.address) as mapper:
            assert len(ray.nodes()) == 2
            yield mapper

    def test_a_killed_worker_loses_and_doubles_nothing(self, cluster, scanner, photos, tmp_path):
        def die_once(marker, source, picture, finding):
            if source.name == "013.png" and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return ray.get_runtime_context().get_node_id()

        (photos / "empty.png").touch()
        paths = list_pictures(photos)
        records = list(scan_files(scanner, paths, partial(die_once, tmp_path / "died"), cluster))
        assert (tmp_path / "died").exists()
        assert [record.to_dict() for record in records] == [record.to_dict() for record in scan_files(scanner, paths)]
        assert len({record.product for record in records} - {None}) == 2

    def test_a_file_that_kills_each_worker_gets_an_error(self, cluster, scanner, photos):
        def die(source, picture, finding):
            if source.name == "020.png":
                os.kill(os.getpid(), signal.SIGKILL)

        records = list(scan_files(scanner, list_pictures(photos), die, cluster))
        assert [record.source.name for record in records if record.error] == ["020.png"]
        assert len(records) == 31

    def test_a_dataset_has_the_same_bytes(self, cluster, photos, tmp_path):
        dataset = PatchDataset(photos, load_patches(patch_folder(tmp_path / "patches")), 3, 3)
        write_dataset(dataset, tmp_path / "here")
        write_dataset(dataset, tmp_path / "there", cluster=cluster)
        assert files_under(tmp_path / "here") == files_under(tmp_path / "there")

    def test_encoding_gives_the_same_features(self, cluster, tmp_path):
        encoder, pictures = load_encoder("mobilenetv4_conv_small.e2400_r224_in1k"), [crop(n) for n in range(20)]
        here, there = FeatureCache(tmp_path / "here", "cpu"), FeatureCache(tmp_path / "there", "cpu", cluster=cluster)
        assert np.allclose(*(cache.features(encoder, "mean", pictures) for cache in (here, there)), atol=1e-4)


def test_ray_local_prints_the_same_as_one_machine(photos):
    call = ["scan", str(photos), "--format", "jsonl"]
    result = subprocess.run([sys.executable, "-m", "unpatch", *call, "--ray", "local"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, run(*call).stdout)


def test_a_cluster_that_cannot_be_reached_is_a_clear_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with (
            pytest.raises(UnpatchError, match="cannot be reached"),
            ray_cluster(f"127.0.0.1:{unused.getsockname()[1]}"),
        ):
            pass
