"""Clusters handwritten digits by k-means, and checks the result against scikit-learn's.

    pip install scikit-learn
    python examples/k_means.py [--device emulator]

The stock operation `nearest` finds each point's centroid without storing any distance. The data is
Alpaydin and Kaynak's Optical Recognition of Handwritten Digits, from scikit-learn.
"""

import argparse
import sys

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

import gemmary

CLUSTERS, MOST_STEPS = 10, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    nearest = gemmary.load(device=parser.parse_args().device)["nearest"]

    points = load_digits().data.astype(np.float32)
    # Whole-numbered centroids would leave some points exactly between two of them.
    start = np.stack([share.mean(0) for share in np.array_split(points, CLUSTERS)])

    centroids, clusters, steps = start, np.full(len(points), -1), 0
    while steps < MOST_STEPS:
        before, steps = clusters, steps + 1
        clusters = nearest(points, centroids.T, norm=(centroids**2).sum(1))["cluster"]
        if (clusters == before).all():
            break
        centroids = np.stack([points[clusters == each].mean(0) for each in range(CLUSTERS)])

    theirs = KMeans(CLUSTERS, init=start, max_iter=MOST_STEPS, tol=0).fit(points)
    agreeing = (clusters == theirs.labels_).sum()
    print(f"After {steps} steps, {agreeing} of {len(points)} digits are in scikit-learn's cluster.")
    if agreeing < len(points) or not np.allclose(centroids, theirs.cluster_centers_, atol=1e-3):
        sys.exit("The clusters differ.")


if __name__ == "__main__":
    main()
