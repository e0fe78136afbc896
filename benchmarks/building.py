"""Times `check`, `build` and `docs` as a user runs them, from an empty cache.

    python benchmarks/building.py [--cold]

Without `--cold`, the stock manifests come from your own cache, if they are in it.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gemmary

# A hundred kernels for each variant.
LISTS = (
    "{tile: [64x64x64, 128x64x64, 128x128x64, 64x128x64, 128x96x64], stages: [2, 3, 4, 5, 6], "
    "swizzle: [grouped, identity], store: [staged, direct]}"
)
TEN = "{tile: [64x64x64, 128x128x64], stages: [2, 3, 4, 5, 6]}"


def operations(count: int, kernels: str) -> str:
    return "operations:\n" + "".join(
        f"  op{i}:\n    element: f16\n    layout_b: col\n    epilogue: {{d: acc + {i}}}\n"
        f"    kernels: [{kernels}]\n"
        for i in range(count)
    )


def report(what: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "gemmary", *map(str, arguments), "--arch", "sm_90a"]
    said = subprocess.check_output(command, text=True).splitlines()[-1]
    print(f"{what:42}{time.perf_counter() - start:7.2f} s   {said}", flush=True)


def main(folder: Path) -> None:
    manifest = folder / "ops.yaml"
    # An installed package has its bytecode.
    compileall.compile_dir(Path(gemmary.__file__).parent, quiet=1)
    for kernels in (1000, 10000):
        for each, entry in ((100, LISTS), (10, TEN)):
            manifest.write_text(operations(kernels // each, entry))
            report(f"check {kernels} kernels, {each} to an operation", "check", manifest)

    if "--cold" in sys.argv:
        os.environ["GEMMARY_CACHE_DIR"] = str(folder / "cache")
    report("build the stock manifests", "build", "--out", folder / "stock")
    print(f"{'their bundle':42}{(folder / 'stock/kernels.zip').stat().st_size / 1e6:7.2f} MB")
    report("build them again, unchanged", "build", "--out", folder / "stock")

    os.environ["GEMMARY_CACHE_DIR"] = str(folder / "cache")
    manifest.write_text(operations(1, "{tile: 128x256x64}"))
    report("build one kernel", "build", manifest, "--out", folder / "one")
    manifest.write_text(manifest.read_text().replace("acc + 0", "gelu(acc)"))
    report("build it after a one-line edit", "build", manifest, "--out", folder / "one")

    report("docs of the stock manifests", "docs", "--out", folder / "site")
    for kernels in (10, 400, 4000):
        manifest.write_text(operations(kernels // 10, TEN))
        report(f"docs of {kernels} kernels", "docs", manifest, "--out", folder / f"site{kernels}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
