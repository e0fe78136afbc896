"""Which copy of gemmary this is, since each exported wheel has its own."""

from gemmary.errors import wrong_type

PACKAGE = __name__.rpartition(".")[0]
"""`gemmary`, or the copy's name. Two copies must not share a global name."""


def check_package(name: str, value: object) -> None:
    """Raises if its class is one of another copy's."""
    kind, module = type(value).__name__, type(value).__module__
    if "gemmary." in module and not module.startswith(f"{PACKAGE}."):
        ours, theirs = PACKAGE.partition(".")[0], module.partition(".")[0]
        bundle = f'Pass its bundle, `importlib.resources.files("{theirs}") / "kernels.zip"`'
        remedy = bundle if kind == "Library" else f"Make it with {ours}.{kind}"
        raise wrong_type(f"{name} is a {kind} of {theirs}, not of {ours}. {remedy}.")
