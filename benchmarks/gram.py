"""Times `gemmary.gram` beside cuBLAS's full product, and beside its SYRK or HERK.

    python benchmarks/gram.py [--seed N]

Those two write only one triangle, and have no 16-bit form. It needs a GPU.
"""

import argparse
import ctypes
import random
from functools import cache
from typing import Any

import numpy as np
import torch
from cuda.pathfinder import load_nvidia_dynamic_lib

import gemmary
from gemmary.profiler.timing import time_contenders

ROUTINES = {
    torch.bfloat16: "",
    torch.float32: "Ssyrk",
    torch.float64: "Dsyrk",
    torch.complex64: "Cherk",
    torch.complex128: "Zherk",
}
_LOWER, _AS_IT_IS = 0, 0


@cache
def cublas() -> Any:
    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


def rank_k_update(x: Any) -> Any:
    """To cuBLAS, x is its transpose, so this gives the upper triangle of a row-major result."""
    (k, n), pointer = x.shape, ctypes.c_void_p
    out, scalars = x.new_empty(n, n), np.array([1, 0], f"f{x.real.element_size()}")
    alpha, beta = (pointer(scalars[i:].ctypes.data) for i in (0, 1))
    routine = getattr(cublas(), f"cublas{ROUTINES[x.dtype]}_v2")
    start = pointer(torch.cuda.current_blas_handle()), _LOWER, _AS_IT_IS, n, k
    if status := routine(*start, alpha, pointer(x.data_ptr()), n, beta, pointer(out.data_ptr()), n):
        raise RuntimeError(f"cuBLAS returned {status}.")
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="It draws two of the sizes.")
    draw = random.Random(parser.parse_args().seed)
    drawn = [(8 * draw.randrange(256, 1024), 8 * draw.randrange(512, 1024)) for _ in range(2)]
    print("The type, x's shape, microseconds, and the ratios to the full product and to one half")
    for dtype, routine in ROUTINES.items():
        for shape in (4096, 4096), *drawn:
            sets = [torch.randn(shape, dtype=dtype, device="cuda") for _ in range(2)]
            contenders = [gemmary.gram, lambda x: x.mH @ x, *[rank_k_update] * bool(routine)]
            for peer in contenders[1:]:
                expected = peer(sets[0]).triu().to(torch.complex128)
                apart = (gemmary.gram(sets[0]).triu() - expected).norm() / expected.norm()
                assert apart < 100 * torch.finfo(dtype).eps, apart
            ours, *others = time_contenders(contenders, sets)
            ratios = "".join(f"{each / ours:7.3f}" for each in others)
            print(f"{dtype!s:17}{shape!s:14}{ours:10.1f}{ratios}", flush=True)


if __name__ == "__main__":
    main()
