"""`gemmary export`."""

import keyword
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from gemmary.bundle.reader import Bundle
from gemmary.cli import problems
from gemmary.cli.options import errors, say
from gemmary.errors import shortened, writing
from gemmary.files import write_whole
from gemmary.loading import is_bundle, open_bundle
from gemmary.output import write_exported

# A wheel of such a name would take the place of something that it needs, or that it runs beside.
_TAKEN = (
    *("cuda", "cuda_bindings", "cuda_pathfinder", "ml_dtypes", "numpy", "platformdirs"),
    *("cupy", "gemmary", "jax", "torch"),
)
_NUMBER = "(0|[1-9][0-9]*)"
# PEP 440's, in the one spelling that a wheel's file name may have.
_VERSION = (
    rf"{_NUMBER}(\.{_NUMBER})*((a|b|rc){_NUMBER})?(\.post{_NUMBER})?(\.dev{_NUMBER})?"
    r"(\+[a-z0-9]+(\.[a-z0-9]+)*)?"
)


def export(
    bundle: Annotated[Path, typer.Argument(help="A bundle from `gemmary build`.")],
    to: Annotated[Literal["wheel", "c"], typer.Option(help="A Python wheel, or a C library.")],
    name: Annotated[
        str | None,
        typer.Option(help="The wheel's package. In C, the files' and functions' prefix: kernels."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder to write in. Default: dist, or c.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="The wheel's version. Default: 1.0.")] = None,
    workload: Annotated[
        Path | None, typer.Option(help="For C: a CSV file of the problems to choose kernels for.")
    ] = None,
    suite: problems.Suite = None,
) -> None:
    """Turn a bundle into something that runs without gemmary."""
    foreign = (
        {"--workload": workload, "--suite": suite} if to == "wheel" else {"--version": version}
    )
    for option in (option for option, value in foreign.items() if value is not None):
        raise typer.BadParameter(f"It has no meaning with --to {to}.", param_hint=option)
    if suite and not workload:
        raise typer.BadParameter("It chooses among a --workload's rows.", param_hint="--suite")
    if bundle.is_file() and not is_bundle(bundle):
        remedy = "Run `gemmary build`, and name its kernels.zip"
        raise typer.BadParameter(f"{bundle} is not a bundle. {remedy}.", param_hint="BUNDLE")
    if to == "wheel":
        _to_wheel(open_bundle(bundle), _package(name), version or "1.0", out or Path("dist"))
    else:
        prefix = _identifier("kernels" if name is None else name)
        _to_c(open_bundle(bundle), prefix, workload, suite, out or Path("c"))


def _to_wheel(bundle: Bundle, name: str, version: str, out: Path) -> None:
    from gemmary.export.wheel.archive import wheel_of

    if not re.fullmatch(_VERSION, version):
        message = f"`{shortened(version)}` is not a version. Write it like 1.2.0 or 2.0rc1+cu13."
        raise typer.BadParameter(message, param_hint="--version")
    file, data = wheel_of(bundle, name, version)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        write_whole(out / file, data)
    say(f"{out / file}: import {name}")


def _to_c(bundle: Bundle, name: str, workload: Path | None, suite: str | None, out: Path) -> None:
    from gemmary.export.c.library import c_files

    rows = problems.workload_rows(workload, suite, bundle.signatures) if workload else []
    files = c_files(bundle, rows, name, lambda text: errors.print(text, soft_wrap=True))
    write_exported(out, files)
    say(", ".join(str(out / file) for file in files))


def _identifier(name: str) -> str:
    """A project's hyphens are underscores in its code."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        rule = "Start with a letter, and put single underscores between letters and digits"
        raise typer.BadParameter(f"`{shortened(name)}` is no name. {rule}.", param_hint="--name")
    return name.replace("-", "_")


def _package(name: str | None) -> str:
    if name is None:
        raise typer.BadParameter("A wheel needs one, such as my_kernels.", param_hint="--name")
    name = _identifier(name)
    if keyword.iskeyword(name) or name in sys.stdlib_module_names or name.lower() in _TAKEN:
        raise typer.BadParameter(f"{name} is taken. Choose another.", param_hint="--name")
    return name
