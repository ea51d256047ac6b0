import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long calibration studies")


@pytest.fixture(scope="session")
def long_run(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session")
def shared():
    """The folder with `data/` and `reference/`, which clones do not have."""
    location = os.environ.get("TWOPART_SHARED")
    if not location:
        pytest.skip("TWOPART_SHARED does not name a folder with the real data files")
    return Path(location)
