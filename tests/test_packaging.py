"""The built wheel, outside the checkout: read-only, and started twice at once on a cold cache."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_wheel_runs_the_demo(tmp_path, copied_cache, long_run):
    # Without --long, only a few kernels are left to compile.
    for path in (tmp_path / "cache").glob("*/*" if long_run else "*/read*"):
        path.unlink()
    site, pip = tmp_path / "site", [sys.executable, "-m", "pip", "-q"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "-w", tmp_path, Path(__file__).parent.parent], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    files = sorted(site.rglob("*"))
    assert site / "twopart" / "py.typed" in files
    for path in files:
        path.chmod(0o555)
    settings = copied_cache | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    options = {
        "cwd": tmp_path,
        "env": os.environ | settings,
        "text": True,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }

    def start():
        return subprocess.Popen([sys.executable, "-m", "twopart", "demo", "--json"], **options)

    cold = [process.communicate() for process in (start(), start())]
    warm = start().communicate()
    assert cold[0][0] == cold[1][0] == warm[0] and '"overall"' in warm[0]
    assert "compiling" in cold[0][1] + cold[1][1] and warm[1] == ""
    assert sorted(site.rglob("*")) == files
