"""The stand-in for the driver, and kernels whose cubins are only what it reads of them.

Run with a bundle and a program's name, this is its compiler.
"""

import os
import subprocess
import sys
from pathlib import Path

from gemmary.building import OnDemand
from gemmary.loading import open_bundle
from gemmary.toolchain.host import compile_for_host
from support import ROOT, cuda_headers


def build_driver(folder):
    """Returns the variables with which a program compiles against it, and runs on it."""
    source, driver = Path(__file__).with_name("driver.cpp"), folder / "libcuda.so.1"
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{cuda_headers()}"]
    subprocess.run(["g++", *flags, source, "-o", driver], check=True)
    (folder / "libcuda.so").symlink_to(driver)
    variables = {"LD_LIBRARY_PATH": folder, "LIBRARY_PATH": folder}
    variables["PYTHONPATH"] = os.pathsep.join(map(str, [ROOT / "generator", ROOT / "tests"]))
    return {name: str(value) for name, value in variables.items()}


class Uncompiled(OnDemand):
    """It stands for a bundle that was built for one target."""

    def __init__(self, catalog, target="sm_90a"):
        super().__init__(catalog)
        self.target = target

    def kernels(self, operation, targets):
        is_built = targets is None or self.target in targets
        return super().kernels(operation, [self.target]) if is_built else ()

    def cubin(self, program, targets):
        size = self.catalog.blueprints[program].prototype.program.parameter_bytes
        return f"{size} {program}".encode()


if __name__ == "__main__":
    bundle, name = open_bundle(Path(sys.argv[1])), sys.argv[2]
    kernels = (kernel for each in bundle.signatures for kernel in bundle.kernels(each, None))
    programs = (program for kernel in kernels for program in bundle.schedule(kernel).programs())
    library = Path(f"{name}.so").absolute()
    library.write_bytes(compile_for_host(name, bundle.source(name), bundle.headers))
    print(next(each.parameter_bytes for each in programs if each.name == name), library)
