"""OpenCV's operations on UMat against its own CPU code. It falls back silently, so launches are counted too."""

import json
import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest

OPERATIONS = {
    "add": (lambda image: cv2.add(image, image), 0),
    "blur": (lambda image: cv2.blur(image, (3, 3)), 1),
    "gaussian_blur": (lambda image: cv2.GaussianBlur(image, (5, 5), 1.2), 1),
    "resize": (lambda image: cv2.resize(image, (53, 31)), 1),
    "gray": (lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 0),
    "hsv": (lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2HSV), 1),
}


@pytest.fixture(scope="module")
def launches():
    """The file of launch statistics of OpenCV's context, which lasts as long as the process."""
    with tempfile.NamedTemporaryFile() as file:
        os.environ["QUADRILLE_STATS"] = file.name
        assert cv2.ocl.useOpenCL()
        assert "Quadrille" in cv2.ocl.Device.getDefault().version()
        del os.environ["QUADRILLE_STATS"]
        yield Path(file.name)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_runs_on_the_device(launches, name):
    operation, tolerance = OPERATIONS[name]
    image = np.random.default_rng(1).integers(0, 256, (48, 64, 3), np.uint8)
    launches.write_text("")
    result = operation(cv2.UMat(image)).get()
    assert sum(json.loads(line)["instructions"] for line in launches.read_text().splitlines()) > 0
    np.testing.assert_allclose(result.astype(int), operation(image).astype(int), atol=tolerance, rtol=0)


def test_optical_flow_samples_images_on_the_device(launches):
    before = cv2.GaussianBlur(np.random.default_rng(1).integers(0, 256, (64, 96), np.uint8), (0, 0), 1.5)
    points = np.array([[[30, 30], [50, 25], [60, 40]]], np.float32)
    frames = cv2.UMat(before), cv2.UMat(np.roll(before, (1, 2), (0, 1)))
    moved = cv2.calcOpticalFlowPyrLK(*frames, cv2.UMat(points), None, maxLevel=1)[0].get()
    assert "lkSparse" in launches.read_text()
    np.testing.assert_allclose(moved - points, [[[2, 1]] * 3], atol=0.01)
