"""Whatever is done to a .pt2 file or a saved graph, it loads or gets our own error."""

import json
import subprocess
import sys

import pytest

from tests.decomp.aten.files import TINY


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("package", ["aten", "graphs"])
def test_mutated_files_give_only_our_error(package):
    command = [sys.executable, "-m", f"tests.decomp.{package}.fuzzer", "0", "200"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=TINY.parents[3])
    assert run.returncode == 0, run.stderr[-3000:]
    outcomes = json.loads(run.stdout)
    assert outcomes["refused"] > 80 and outcomes["loaded"] > 8
