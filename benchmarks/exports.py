"""Measures the exports of the stock `bias_gelu` in f16.

python benchmarks/exports.py wheel   # Its size in a fresh environment, and a call from there.
python benchmarks/exports.py c       # The host's time for a call, which needs a GPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_header_directory

WORKLOAD = [(m, n, 4096) for m in (1, 16, 128, 1024, 4096) for n in (4096, 14336)]
OTHER_SIZES = [(64, 64, 64), (333, 1000, 4104)]
CALL = """
import numpy as np, my_kernels
x = np.ones((8, 64), np.float16)
try:
    print("A call gave", my_kernels.library["bias_gelu"](x, x.T, bias=x[0, :8])[0, 0], "for 65.")
except my_kernels.DeviceError as error:
    print(error)
"""


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def gemmary(*arguments: object) -> None:
    run(sys.executable, "-m", "gemmary", *arguments)


def report_wheel() -> None:
    gemmary("export", "build/kernels.zip", "--to", "wheel", "--name", "my_kernels")
    (wheel,), python = Path("dist").iterdir(), "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", wheel)
    print(f"The wheel has {wheel.stat().st_size / 1e6:.1f} MB.")
    print(f"With its dependencies it takes {run('du', '-sB', 'MB', 'env').split()[0]} of disk.")
    # With no PATH there is no compiler.
    print(run("env", "-u", "PYTHONPATH", "PATH=", python, "-c", CALL), end="")


def report_c() -> None:
    rows = "".join(f"bias_gelu,{m},{n},{k}\n" for m, n, k in WORKLOAD)
    Path("layers.csv").write_text(f"operation,m,n,k\n{rows}")
    gemmary("export", "build/kernels.zip", "--to", "c", "--workload", "layers.csv")
    flags = "-std=c99", "-O2", "-Ic", f"-I{find_nvidia_header_directory('cudart')}"
    run(
        "cc", *flags, Path(__file__).with_name("host_time.c"), "c/kernels.c", "-lcuda", "-o", "main"
    )
    for sizes in WORKLOAD + OTHER_SIZES:
        print(f"{sizes!s:22}{float(run('./main', *sizes)):6.2f} us")


def main() -> None:
    reports = {"wheel": report_wheel, "c": report_c}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", choices=reports)
    report = reports[parser.parse_args().export]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        gemmary("build", "--arch", "sm_90a", "--kernels", "bias_gelu__f16_*_rcr_*")
        report()


if __name__ == "__main__":
    main()
