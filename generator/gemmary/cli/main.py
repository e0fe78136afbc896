"""The `gemmary` command. Bad input exits 2, and any other failure 1."""

import sys
from typing import Annotated

import typer

from gemmary.cli import demo, housekeeping, inspect, make, profile, tune
from gemmary.cli.options import errors
from gemmary.errors import BundleError, GemmaryError, ManifestError, OperandError

app = typer.Typer(
    help="Declare matrix products in YAML; get CUDA kernels, a Python library and a reference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(inspect.check)
app.command("list")(inspect.list_operations)
app.command()(make.build)
app.command()(make.docs)
app.command()(profile.profile)
app.command()(tune.tune)
app.command()(housekeeping.init)
app.command()(housekeeping.schema)
app.command()(housekeeping.cache)
app.command()(housekeeping.doctor)
app.command()(demo.demo)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gemmary {housekeeping.version()}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="gemmary")
    except (GemmaryError, OSError) as error:
        errors.print(str(error), soft_wrap=True)
        sys.exit(2 if isinstance(error, ManifestError | BundleError | OperandError) else 1)
