"""The libraries besides torch that have peers, none of which gemmary depends on."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

# Importing each of these registers the library's kernels with torch.
_MODULES = {
    "vLLM": "vllm._custom_ops",
    "FBGEMM": "fbgemm_gpu.experimental.gen_ai",
    "Humming": "humming.layer",
    "DeepGEMM": "deep_gemm",
}


def require(library: str) -> None:
    if absence := _absence(library):
        raise ImportError(absence)


@cache
def _absence(library: str) -> str:
    """Imports it, or else says why not."""
    module = _MODULES[library]
    if not find_spec(module.partition(".")[0]):
        return f"{library} is not installed"
    try:
        import_module(module)
    except Exception as error:
        return f"{library} does not import: {error}"
    return ""
