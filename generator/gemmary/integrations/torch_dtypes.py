"""torch's dtypes, and the elements that they hold."""

from typing import Any

import torch

from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS

DTYPE_ELEMENTS = {getattr(torch, name): element for name, element in ARRAY_ELEMENTS.items()}


def dtype_of(element: str) -> Any:
    return getattr(torch, ELEMENTS[element].array_name)
