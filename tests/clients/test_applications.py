"""ffmpeg, x264 and hashcat from Debian."""

import hashlib
import json

import numpy as np
import pytest

POCL = "/etc/OpenCL/vendors/pocl.icd"
FFMPEG = ["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i"]
FILTERS = [f"{name}_opencl" for name in ["sobel", "prewitt", "roberts", "erosion", "dilation", "unsharp", "transpose"]]
FILTERS += [
    "avgblur_opencl=2",
    "boxblur_opencl=2",
    "convolution_opencl=0 -1 0 -1 5 -1 0 -1 0",
    "pad_opencl=80:64:8:8:red",
    "nlmeans_opencl=r=3:p=3:s=10",
    "colorkey_opencl=red:0.3:0.2",
    "deshake_opencl",
    "split[a][b];[b]transpose_opencl[c];[a][c]overlay_opencl=8:8",
    "split[a][b];[b]sobel_opencl[c];[a][c]xfade_opencl=transition=fade:duration=0.08",
]


@pytest.mark.parametrize("graph", FILTERS)
def test_ffmpeg_filter_matches_pocl(run, tmp_path, graph):
    pixels = "format=rgba" if "colorkey" in graph else "format=yuv420p"
    command = [*FFMPEG, "testsrc2=size=64x48:duration=0.08", "-init_hw_device", "opencl=:0.0", "-f", "rawvideo"]
    command += ["-filter_complex", f"{pixels},hwupload,{graph},hwdownload,{pixels}"]
    run(*command, "ours")
    run(*command, "theirs", OCL_ICD_VENDORS=POCL)
    ours, theirs = (np.fromfile(tmp_path / name, np.uint8).astype(int) for name in ("ours", "theirs"))
    assert theirs.any()
    np.testing.assert_allclose(ours, theirs, atol=1, rtol=0)


def test_x264_looks_ahead_as_well_as_on_the_cpu(run, tmp_path):
    run(*FFMPEG, "testsrc2=size=192x128:duration=0.32", "-pix_fmt", "yuv420p", "in.y4m")
    run("x264", "--threads", "1", "-o", "cpu.264", "in.y4m")
    run("x264", "--threads", "1", "--opencl", "-o", "gpu.264", "in.y4m", QUADRILLE_STATS="stats")
    assert "mode_selection" in {json.loads(line)["kernel"] for line in (tmp_path / "stats").read_text().splitlines()}
    assert (tmp_path / "gpu.264").stat().st_size == pytest.approx((tmp_path / "cpu.264").stat().st_size, rel=0.02)


@pytest.mark.parametrize("attack", [["-a0", "words"], ["-O", "-a3", "quadri?l?le"]], ids=["list", "mask"])
@pytest.mark.parametrize(("mode", "name"), [("0", "md5"), ("100", "sha1"), ("1400", "sha256")])
def test_hashcat_passes_its_self_test_and_finds_a_word(run, tmp_path, mode, name, attack):
    (tmp_path / "words").write_text("waltz\nquadrille\ntango\n")
    digest = hashlib.new(name, b"quadrille").hexdigest()
    output = run("hashcat", "-m", mode, digest, *attack, HOME=str(tmp_path), XDG_DATA_HOME=str(tmp_path))
    assert f"{digest}:quadrille" in output and "self-test failed" not in output
