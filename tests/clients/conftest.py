"""Points the system's ICD loader at the library that `cargo build --release` made, before any client loads it."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

RELEASE_LIBRARY = Path(__file__).parents[2] / "target/release/libquadrille_opencl.so"
LIBRARY = Path(os.environ.get("QUADRILLE_TEST_LIBRARY", RELEASE_LIBRARY)).resolve()
if not LIBRARY.is_file():
    pytest.exit(f"{LIBRARY} is missing: run `cargo build --release`", returncode=1)

# Clients cache program binaries, which would hide the compiler from the tests.
CACHE = tempfile.TemporaryDirectory()
os.environ.update(OCL_ICD_VENDORS=str(LIBRARY), XDG_CACHE_HOME=CACHE.name, OPENCV_OPENCL_CACHE_ENABLE="0")
os.environ["QUADRILLE_CACHE"] = "0"
os.environ.setdefault("QUADRILLE_DEVICE", "emulator")


@pytest.fixture
def context():
    import pyopencl as cl

    (platform,) = cl.get_platforms()
    assert platform.name == "Quadrille"
    return cl.Context(platform.get_devices())


@pytest.fixture
def queue(context):
    import pyopencl as cl

    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


@pytest.fixture
def run(tmp_path):
    """Runs a client to its end, and returns all that it printed, without colours."""

    def run(*command, check=True, **environment):
        result = subprocess.run(
            [sys.executable, *command] if str(command[0]).endswith(".py") else command,
            env=os.environ | environment,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=600,
            check=False,
        )
        assert result.returncode == 0 or (result.returncode > 0 and not check), result.stdout
        return re.sub(r"\x1b\[[0-9;]*m", "", result.stdout)

    return run
