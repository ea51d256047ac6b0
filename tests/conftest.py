import gc
import os
import shutil
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")
WORKER = os.environ.get("PYTEST_XDIST_WORKER")
if WORKER:  # idle BLAS threads spin, on the other worker's core
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption(
        "--long",
        action="store_true",
        help="run the long calibration studies, the slowest references, a cold install and Spark",
    )
    parser.addoption("--overwrite", action="store_true", help="record the golden values again")


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Otherwise the notice of the first compilation would turn up in some test's output."""
    import twopart.api  # noqa: F401
    from twopart.compiled import kernel

    if WORKER == "gw1":  # from the other end, so that two workers share the work
        kernel._kernels.reverse()
    kernel.compile_all()
    gc.collect()
    gc.freeze()  # or every full collection walks through all that was imported


@pytest.fixture(scope="session")
def long_run(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session")
def shared():
    """The folder with the real data files, which clones do not have."""
    location = os.environ.get("TWOPART_SHARED")
    if not location:
        pytest.skip("TWOPART_SHARED does not name a folder with the real data files")
    return Path(location)


@pytest.fixture
def copied_cache(tmp_path):
    """Settings for a process with a copy of the current kernels, and its own temporary folder."""
    from twopart.compiled import cache, kernel

    for name in {each._file._path.parent for each in kernel._kernels}:
        shutil.copytree(next(cache._roots()) / name, tmp_path / "cache" / name)
    return {"TWOPART_CACHE": str(tmp_path / "cache"), "TMPDIR": str(tmp_path)}


@pytest.fixture
def run(capsys):
    """The command, in this process: its exit code, standard output and standard error."""
    from twopart.cli import main

    def call(*arguments):
        capsys.readouterr()
        code = main([str(each) for each in arguments])
        return code, *capsys.readouterr()

    return call


@pytest.fixture
def dask_client():
    """A real cluster: a scheduler and two worker processes on this machine."""
    from dask.distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client
