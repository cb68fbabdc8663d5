"""Programs from Debian and PyPI, unmodified."""

import re
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
PIGLIT = sorted(Path("/usr/lib").glob("*/piglit/bin/cl-api-*")) + sorted(
    Path("/usr/lib").glob("*/piglit/bin/cl-custom-*")
)

# These ask for what the specification does not. Each maps to the complaints that it may make.
PIGLIT_DISPUTES = {
    "cl-api-get-command-queue-info": ["CL_QUEUE_SIZE"],
    "cl-api-get-device-info": ["'OpenCL 1.1'", "'OpenCL C 1.1'", "CL_DEVICE_DOUBLE_FP_CONFIG"],
    "cl-api-get-extension-function-address-for-platform": ["platform is not a valid platform"],
    "cl-custom-use-sub-buffer-in-kernel": ["clCreateSubBuffer"],
}


def test_clinfo_has_no_error(run):
    output = run("clinfo")
    assert re.search(r"Platform Name +Quadrille", output)
    assert re.search(r"Preferred work group size multiple \(kernel\) +16", output)
    assert not re.findall(r"<.*(?:error|size mismatch).*>", output)


def test_piglit_is_installed():
    assert len(PIGLIT) > 40


@pytest.mark.parametrize("program", PIGLIT, ids=lambda path: path.name)
def test_piglit(run, program):
    output = run(program, check=False)
    result = re.findall(r'PIGLIT: \{"result": "(\w+)"', output)[-1]
    if disputes := PIGLIT_DISPUTES.get(program.name):
        complaints = [line for line in output.splitlines() if re.search("(?i)failed|^error:", line)]
        assert [line for line in complaints if not any(dispute in line for dispute in disputes)] == []
    else:
        assert result == "pass", output


def test_clpeak_latency_and_transfer(run):
    output = run("clpeak", "--kernel-latency", "--transfer-bandwidth", QUADRILLE_MEMORY="256")
    assert re.search(r"Kernel launch latency : [\d.]+ us", output), output
    assert re.search(r"enqueueReadBuffer +: [\d.]+", output), output


@pytest.mark.parametrize("routine", ["axpy", "dot", "gemv", "gemm"])
def test_clblast(run, routine):
    output = run(f"clblast_test_x{routine}")
    single = output.split(f"'S{routine.upper()}'")[1]
    passed, failed = (int(re.search(rf"(\d+) test\(s\) {word}", single)[1]) for word in ("passed", "failed"))
    assert passed > 0 and failed == 0, output


@pytest.mark.parametrize(("reflect", "absorbed"), [(0, 0.177), (1, 0.273)])
def test_pmcxcl_cube(run, reflect, absorbed):
    """One photon's absorbed share has a deviation below 0.3, so the bound is at least three standard errors."""
    output = run(PROGRAMS / "photons.py", "2000", str(reflect))
    assert float(re.search(r"absorbed share: (\S+)", output)[1]) == pytest.approx(absorbed, abs=0.02)
