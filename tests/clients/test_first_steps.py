"""Installing, and the examples, as the manual gives them."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pyopencl
import pytest
from conftest import LIBRARY

ROOT = Path(__file__).parents[2]
EXAMPLES, COMMAND = ROOT / "examples", LIBRARY.with_name("quadrille")


def test_the_wheel_needs_no_variable(run, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(*pip, "--prefix", tmp_path, ROOT, QUADRILLE_BUILT=str(LIBRARY.parent))
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    shutil.copytree(Path(pyopencl.__file__).parent, packages / "pyopencl", dirs_exist_ok=True)
    output = run("env", "-u", "OCL_ICD_VENDORS", sys.executable, EXAMPLES / "histogram.py", PYTHONPATH=str(packages))
    assert "the commonest byte is" in output
    vendors = run(tmp_path / "bin/quadrille", "driver", XDG_DATA_HOME=str(tmp_path)).strip()
    assert Path(vendors, "quadrille.icd").read_text().startswith(str(packages))


def test_the_c_example_with_the_vendors_of_the_command(run, tmp_path):
    run("cc", "-Wall", "-Wextra", "-Werror", EXAMPLES / "saxpy.c", "-lOpenCL", "-o", "saxpy")
    vendors = run(COMMAND, "driver", XDG_DATA_HOME=str(tmp_path)).strip()
    assert vendors.endswith("/") and run("./saxpy", OCL_ICD_VENDORS=vendors) == "y = 10.5 11 11.5 12\n"


def test_the_picture_filter_agrees_with_opencv(run, tmp_path):
    photo = cv2.GaussianBlur(np.random.default_rng(1).integers(0, 256, (45, 70), np.uint8), (5, 5), 0)
    cv2.imwrite(tmp_path / "photo.png", photo)
    usage = (EXAMPLES / "sobel.cl").read_text().splitlines()[1].replace("photo.jpg", "photo.png").split()
    run(COMMAND, "run", EXAMPLES / "sobel.cl", *usage[4:])
    slopes = [cv2.Sobel(photo, cv2.CV_16S, x, 1 - x, borderType=cv2.BORDER_REPLICATE) for x in (0, 1)]
    expected = np.minimum(abs(slopes[0]) + abs(slopes[1]), 255)
    np.testing.assert_array_equal(cv2.imread(tmp_path / "edges.png", cv2.IMREAD_UNCHANGED), expected)


@pytest.mark.parametrize(
    ("item", "suffix", "channels", "dtype", "tolerance"),
    [
        ("uchar", "pgm", 1, np.uint8, 0),
        ("ushort", "pgm", 1, np.uint16, 0),
        ("ushort3", "ppm", 3, np.uint16, 0),
        ("ushort4", "png", 4, np.uint16, 0),
        ("float3", "ppm", 3, np.uint8, 0),
        ("uchar4", "png", 4, np.uint8, 0),
        ("int", "png", 1, np.uint8, 0),
        ("float4", "JPG", 3, np.uint8, 12),
    ],
)
def test_pictures_go_through_unchanged(run, tmp_path, item, suffix, channels, dtype, tolerance):
    ramp = np.arange(24)[:, None, None] + 2 * np.arange(40)[:, None] + 50 * np.arange(channels)
    picture = (ramp * (np.iinfo(dtype).max // 256 or 1)).astype(dtype).squeeze()
    cv2.imwrite(tmp_path / f"in.{suffix}", picture)
    (tmp_path / "k.cl").write_text(
        f"kernel void k(global {item} *out, global {item} *in) {{ out[get_global_id(0)] = in[get_global_id(0)]; }}"
    )
    run(COMMAND, "run", "k.cl", "zeros:in", f"@in.{suffix}", "-o", f"out=out.{suffix}", "-o", "out=out.npy")
    found = cv2.imread(tmp_path / f"out.{suffix}", cv2.IMREAD_UNCHANGED)
    assert found.dtype == dtype and abs(found.astype(int) - picture).max() <= tolerance
    assert np.load(tmp_path / "out.npy").shape[:2] == (24, 40)


def test_a_library_s_kernels_are_profiled_with_their_source(run, tmp_path):
    run(EXAMPLES / "histogram.py", QUADRILLE_PROFILE="1", QUADRILLE_STATS="stats", PYOPENCL_NO_CACHE="1")
    launch = json.loads((tmp_path / "stats").read_text().splitlines()[-1])
    assert "atomic_inc(&ours[data[i]]);" in [line["text"].strip() for line in launch["lines"]]
    assert "atomic_inc(&ours[data[i]]);" in run(COMMAND, "profile", "stats")
    run(COMMAND, "profile", "stats", "--html", "page.html")
    assert "local uint ours[256];" in (tmp_path / "page.html").read_text()
