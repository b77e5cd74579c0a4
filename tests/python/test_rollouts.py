"""examples/rollouts, which downloads distilgpt2."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, python_environment, scaled

EXAMPLE = Path(__file__).parents[2] / "examples" / "rollouts" / "rollouts.py"


@pytest.mark.skipif(not scaled(False, True), reason="it runs only with BATON_SOAK=1")
@pytest.mark.skipif(importlib.util.find_spec("transformers") is None, reason="needs transformers")
def test_generators_stream_from_the_published_weights_through_cancels_and_a_kill():
    done = subprocess.run(
        [sys.executable, EXAMPLE, "--steps", "3"],
        capture_output=True,
        text=True,
        env=python_environment(),
        timeout=20 * PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    steps = re.findall(r"(\d+) stale rollouts cancelled, (\d+) resumed", done.stdout)
    assert [int(resumed) > 0 for _, resumed in steps] == [False, True, False]
    assert any(int(stale) > 0 for stale, _ in steps)
