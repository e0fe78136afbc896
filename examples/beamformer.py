"""A delay-and-sum beamformer finds two radio sources with a line of antennas.

    python examples/beamformer.py [--device emulator]

One kernel conjugates the steering vectors, forms every beam from f16 samples and adds up each
beam's power. The antennas' covariance then gives the same powers without the beams.
"""

import argparse
import sys
from importlib.resources import files
from typing import Any

import numpy as np

import gemmary

ANTENNAS, SAMPLES = 64, 2048
BEAM_DEGREES = np.arange(-60, 61)
SOURCE_DEGREES = [-20, 35]


def steering(degrees: Any) -> Any:
    """Each direction's phases at antennas half a wavelength apart."""
    return np.exp(1j * np.pi * np.outer(np.sin(np.radians(degrees)), np.arange(ANTENNAS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="cuda, or emulator")
    device = parser.parse_args().device

    def noise(rows: int) -> Any:
        return np.random.default_rng(rows).normal(size=(rows, 2 * SAMPLES)).view(complex)

    # At any one antenna, the receiver's noise has ten times a source's power.
    voltages = steering(SOURCE_DEGREES).T @ noise(len(SOURCE_DEGREES)) + 10**0.5 * noise(ANTENNAS)

    library = gemmary.load(files("gemmary") / "manifests/examples/beamformer.yaml", device=device)
    weights = gemmary.pack(steering(BEAM_DEGREES), "c32", "col")
    _, outputs = library["beamform"](weights, gemmary.pack(voltages, "c32"))

    covariance, phases = gemmary.gram(voltages.T, device=device), steering(BEAM_DEGREES)
    steered = gemmary.einsum("bi,ij->bj", phases, covariance, device=device)
    powers = gemmary.einsum("bj,bj->b", steered, phases.conj(), device=device).real

    for method, each in ("beams", outputs["power"]), ("covariance", powers):
        found = sorted(BEAM_DEGREES[np.argsort(each)[-len(SOURCE_DEGREES) :]].tolist())
        print(f"By the {method}, the strongest sources are at {found} degrees.")
        if found != SOURCE_DEGREES:
            sys.exit(f"They are really at {SOURCE_DEGREES}.")


if __name__ == "__main__":
    main()
