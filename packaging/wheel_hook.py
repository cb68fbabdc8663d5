"""Puts the command and the driver into the wheel.

The ICD loader in pyopencl's own wheel also reads the `.icd` files beside itself, so the driver goes there.
QUADRILLE_BUILT names a directory that has both already, perhaps for another machine. Otherwise cargo builds them.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMMAND, LIBRARY = "quadrille", "libquadrille_opencl.so"
# By the machine in an ELF header.
ARCHITECTURES = {3: "i686", 40: "armv7l", 62: "x86_64", 183: "aarch64"}


def build(root: Path) -> Path:
    if not shutil.which("cargo"):
        raise RuntimeError("building Quadrille needs Rust, and there is no cargo on the PATH: see https://rustup.rs")
    subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", "target"], cwd=root, check=True)
    return root / "target/release"


def portable_platform(built: Path) -> str:
    """Both need nothing but the C library, and the newest version that they name decides the tag."""
    files = [(built / name).read_bytes() for name in (COMMAND, LIBRARY)]
    glibc = max(int(minor) for file in files for minor in re.findall(rb"GLIBC_2\.(\d+)", file))
    return f"manylinux_2_{glibc}_{ARCHITECTURES[int.from_bytes(files[0][18:20], 'little')]}"


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, given = Path(self.root), os.environ.get("QUADRILLE_BUILT")
        built = Path(given).resolve() if given else build(root)
        platform = (
            portable_platform(built) if given else self.build_config.builder.get_best_matching_tag().split("-")[-1]
        )
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["shared_scripts"][str(built / COMMAND)] = COMMAND
        build_data["force_include"][str(built / LIBRARY)] = f"pyopencl/.libs/{LIBRARY}"
        build_data["force_include"][str(root / "packaging/quadrille.icd")] = "pyopencl/.libs/quadrille.icd"
