import os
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
