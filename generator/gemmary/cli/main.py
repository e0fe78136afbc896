"""The `gemmary` command. Bad input exits 2, and any other failure 1."""

import io
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from gemmary import __version__
from gemmary.cli import demo, export, fit, housekeeping, inspect, make, profile, tune
from gemmary.cli.options import errors
from gemmary.errors import BundleError, GemmaryError, ManifestError, OperandError
from gemmary.files import user_path

app = typer.Typer(
    help="Declare matrix products in YAML; get CUDA kernels, a Python library and a reference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _add(command: Callable[..., None], name: str | None = None) -> None:
    @app.command(name)
    @wraps(command)
    def with_user_paths(**arguments: Any) -> None:
        command(**{name: _expanded(value) for name, value in arguments.items()})


def _expanded(argument: object) -> object:
    if isinstance(argument, list):
        return list(map(_expanded, argument))
    return user_path(argument) if isinstance(argument, Path) else argument


_add(inspect.check)
_add(inspect.list_operations, "list")
_add(make.build)
_add(make.docs)
_add(profile.profile)
_add(tune.tune)
_add(fit.fit)
_add(export.export)
_add(housekeeping.init)
_add(housekeeping.schema)
_add(housekeeping.cache)
_add(housekeeping.doctor)
_add(demo.demo)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gemmary {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    # A file's name may hold bytes that are not text. Standard error escapes them already.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="gemmary")
    except (GemmaryError, OSError) as error:
        errors.print(str(error), soft_wrap=True)
        sys.exit(2 if isinstance(error, ManifestError | BundleError | OperandError) else 1)
