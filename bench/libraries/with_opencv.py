"""OpenCV on UMat, against its own CPU code, with images of 320x240."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

from .operation import RANDOM, Operation, Operations, floats

cv: Any = cv2  # Its annotations leave out most uses of UMat.
WIDTH, HEIGHT = 320, 240


def picture(channels: int) -> np.ndarray:
    """Flat shapes with a little noise, so that there are edges, corners and lines."""
    image = np.full((HEIGHT, WIDTH, 3), 90, np.uint8)
    for _ in range(12):
        corners = RANDOM.integers(0, (WIDTH, HEIGHT), (3, 2), np.int32)
        cv.fillPoly(image, [corners], RANDOM.integers(0, 240, 3).tolist())
    image += RANDOM.integers(0, 16, image.shape, np.uint8)
    return image if channels == 3 else cv.cvtColor(image, cv.COLOR_BGR2GRAY)


gray, colour = partial(picture, 1), partial(picture, 3)


def real() -> np.ndarray:
    return gray().astype(np.float32)


def edges() -> np.ndarray:
    return np.asarray(cv.Canny(gray(), 50, 150))


def call(source: Callable[[], np.ndarray], work: int, function: Callable[[Any], Any], **checks: float) -> Any:
    """`work` is for each element of the source."""

    def make() -> Operation:
        image = source()
        on_device = cv.UMat(image)

        def run() -> Any:
            result = function(on_device)
            return result.get() if isinstance(result, cv.UMat) else result

        return Operation(run, function(image), image.nbytes, work * image.size, **checks)

    return make


def lines(image: Any) -> np.ndarray:
    found = cv.HoughLines(image, 1, np.pi / 180, 90)
    return np.sort((found.get() if isinstance(found, cv.UMat) else found).reshape(-1, 2)[:, 0])


SQUARE = np.ones((3, 3), np.uint8)
TABLE = (np.arange(256) ** 2 // 256).astype(np.uint8)
TURN = cv.getRotationMatrix2D((160, 120), 20, 1)
WEIGHTS = np.arange(25, dtype=np.float32).reshape(5, 5) / 300

OPERATIONS: Operations = {
    "add_weighted": call(colour, 4, lambda a: cv.addWeighted(a, 0.3, a, 0.5, 7), tolerance=1),
    "gray": call(colour, 2, lambda a: cv.cvtColor(a, cv.COLOR_BGR2GRAY)),
    "hsv": call(colour, 6, lambda a: cv.cvtColor(a, cv.COLOR_BGR2HSV), tolerance=1),
    "threshold": call(gray, 1, lambda a: cv.threshold(a, 100, 255, cv.THRESH_BINARY)[1]),
    "masked_copy": call(gray, 2, lambda a: cv.bitwise_not(a, mask=cv.compare(a, 100, cv.CMP_GT))),
    "lut": call(gray, 1, lambda a: cv.LUT(a, TABLE)),
    "flip": call(colour, 0, lambda a: cv.flip(a, 1)),
    "transpose": call(gray, 0, cv.transpose),
    "resize": call(colour, 4, lambda a: cv.resize(a, (213, 160)), tolerance=1),
    "warp_affine": call(gray, 12, lambda a: cv.warpAffine(a, TURN, (WIDTH, HEIGHT)), tolerance=6),
    "pyr_down": call(gray, 7, cv.pyrDown, tolerance=1),
    "pyr_up": call(gray, 18, cv.pyrUp, tolerance=1),
    "erode": call(gray, 4, lambda a: cv.erode(a, SQUARE)),
    "median": call(gray, 38, lambda a: cv.medianBlur(a, 3)),
    "box_blur": call(gray, 5, lambda a: cv.blur(a, (5, 5)), tolerance=1),
    "gaussian": call(gray, 18, lambda a: cv.GaussianBlur(a, (5, 5), 1.2), tolerance=1),
    "colour_gaussian": call(colour, 34, lambda a: cv.GaussianBlur(a, (9, 9), 2), tolerance=2),
    "filter_2d": call(gray, 49, lambda a: cv.filter2D(a, -1, WEIGHTS), tolerance=1),
    "sobel": call(gray, 4, lambda a: cv.Sobel(a, cv.CV_32F, 1, 0), tolerance=1e-5),
    "bilateral": call(gray, 78, lambda a: cv.bilateralFilter(a, 5, 30, 3), tolerance=1),
    "canny": call(gray, 20, lambda a: cv.Canny(a, 50, 150), outliers=0.002),
    "harris": call(gray, 30, lambda a: cv.cornerHarris(a, 3, 3, 0.04), tolerance=1e-4),
    "hough_lines": call(edges, 40, lines, tolerance=0.01),
    "histogram": call(gray, 1, lambda a: cv.calcHist([a], [0], None, [256], [0, 256])),
    "equalize": call(gray, 2, cv.equalizeHist, tolerance=1),
    "integral": call(gray, 2, cv.integral),
    "sum": call(gray, 1, cv.sumElems),
    "min_max": call(real, 2, lambda a: cv.minMaxLoc(a)[:2]),
    "dft": call(lambda: floats(128, 128, 2), 35, cv.dft, tolerance=1e-4),
    "gemm": call(lambda: floats(128, 128), 256, lambda a: cv.gemm(a, a, 1, a, 1), tolerance=1e-4),
}
