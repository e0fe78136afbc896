"""The Gram matrix of a real data set, in each of f32's math modes.

    pip install scikit-learn
    python examples/gram_matrix.py [--device emulator]

The data is Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, as
scikit-learn ships it. Its 30 measurements differ in scale by five decades.
"""

import argparse
import sys

import numpy as np
from sklearn.datasets import load_breast_cancer

import gemmary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    device = parser.parse_args().device

    x = load_breast_cancer().data.astype(np.float32)
    exact = x.T.astype(np.float64) @ x
    print(
        f"{x.shape[0]} samples of {x.shape[1]} features. The worst relative error of any element:"
    )
    errors = {}
    for math in ("native", "split", "tf32"):
        gram = gemmary.gram(x, math=math, device=device)
        errors[math] = np.abs(gram / exact - 1).max()
        print(f"  {math:7}{errors[math]:.1e}")
    if not errors["split"] <= 2**-20:
        sys.exit("split has fallen short of f32's accuracy.")


if __name__ == "__main__":
    main()
