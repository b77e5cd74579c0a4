"""Under conda-forge's Python, which loads its own libstdc++ and OpenSSL instead of the system's."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import PATIENCE

import baton

PACKAGES = Path(baton.__file__).parent.parent
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
NEEDED = ("cloudpickle", "libstdcxx", "numpy")


@pytest.fixture(scope="module")
def prefix():
    """An environment for this version of Python, which is kept beside the build."""
    folder = Path(__file__).parents[2] / "build" / f"conda-{VERSION}"
    complete = folder / f"has-{'-'.join(NEEDED)}"
    if complete.exists():
        return folder
    if shutil.which("micromamba") is None:
        pytest.skip("micromamba is not installed")
    shutil.rmtree(folder, ignore_errors=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder)]
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, *channel, f"python={VERSION}", *NEEDED], check=True)
    complete.touch()
    return folder


def run(prefix, *arguments):
    result = subprocess.run(
        [prefix / "bin" / "python", *arguments],
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
        env={**os.environ, "PYTHONPATH": str(PACKAGES)},
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_actors_pools_and_credentials_work(prefix, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(
        textwrap.dedent(
            """
            import sys
            from pathlib import Path

            import numpy as np

            import baton
            import baton.multiprocessing as mp

            class Doubler(baton.Actor):
                def double(self, array):
                    return 2 * array

            if __name__ == "__main__":
                ones = np.ones(100_000)
                assert baton.spawn(Doubler).double.ask(ones).get().sum() == 200_000
                with mp.Pool(1) as pool:
                    assert pool.apply(np.negative, (ones,)).sum() == -100_000
                baton.make_credentials(sys.argv[1])
                print(Path("/proc/self/maps").read_text())
            """
        )
    )
    assert f"{prefix.resolve()}/lib/libstdc++" in run(prefix, script, tmp_path / "credentials")


def test_doctor_has_tried_that_interpreter(prefix):
    checks = json.loads(run(prefix, "-m", "baton", "doctor", "--json"))["checks"]
    (python,) = (check for check in checks if check["check"] == "python")
    assert python["grade"] == "ok" and str(prefix) in python["found"]
