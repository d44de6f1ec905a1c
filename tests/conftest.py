import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from unpatch import Scanner

os.environ["YOLO_OFFLINE"] = "true"  # Ultralytics would otherwise probe the internet on import.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def scanner():
    return Scanner(threads=1)


@pytest.fixture(scope="session")
def data():
    """Other people's photos and patches, which the repository cannot hold."""
    folder = Path(os.environ.get("UNPATCH_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the measurement data is absent; UNPATCH_DATA names its folder")
    return folder


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The source of the release that wrote version 1 of every format, from this repository's history."""
    archive = subprocess.run(["git", "archive", "1daa0ec", "src"], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode:
        pytest.skip("the release is not in this copy's history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder / "src"


@pytest.fixture(scope="session")
def run_release(release):
    def run(*arguments):
        call = [sys.executable, "-m", "unpatch", *map(str, arguments)]
        return subprocess.run(call, env=os.environ | {"PYTHONPATH": str(release)}, capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import Error, sync_playwright

    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=installed)
        except Error:
            if installed:
                raise
            pytest.skip("there is no Chromium; `playwright install chromium` gets one")
        yield chromium
        chromium.close()
