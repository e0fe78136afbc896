"""`gemmary build` and `gemmary docs`."""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress

from gemmary import building
from gemmary.bundle.reader import Bundle
from gemmary.bundle.tuning import read_tuning
from gemmary.cli import options
from gemmary.cli.options import Arch, KernelGlob, Manifests, count, read_targets, say


def build(
    manifests: Manifests = None,
    out: Annotated[Path, typer.Option(help="Gets src/*.cu and kernels.zip.")] = Path("build"),
    arch: Arch = None,
    pattern: KernelGlob = "*",
    jobs: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
    toolchain: options.Toolchain = None,
    tuning: options.TuningFile = None,
) -> None:
    """Generate, compile and bundle the kernels."""
    started = time.monotonic()
    targets = read_targets(arch)
    compiler = options.read_toolchain(toolchain, targets)
    catalog = building.open_catalog(manifests or [], targets)
    if not any(building.matching(catalog.kernels(n, targets), pattern) for n in catalog.signatures):
        raise options.nothing_matches(pattern)

    source = building.OnDemand(catalog, compiler)
    source.tuning |= read_tuning(tuning)

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    quiet = not options.errors.is_terminal
    with Progress(*columns, console=options.errors, transient=True, disable=quiet) as progress:
        task = progress.add_task("Compiling", total=None)
        report = building.build(
            source,
            targets,
            out,
            pattern,
            jobs,
            lambda total: progress.update(task, total=total, advance=1),
        )
    for each in report.built:
        if each.spilled_bytes:
            say(f"{each.program.name} spills {each.spilled_bytes} bytes on {each.target}")
    say(
        f"{report.bundle}: {count(len(report.built), 'cubin')} for {', '.join(targets)}, "
        f"{report.compiled} compiled, in {time.monotonic() - started:.1f} s"
    )


def docs(
    manifests: Manifests = None,
    out: Annotated[Path, typer.Option(help="The site's folder.")] = Path("build/site"),
    arch: Arch = None,
    bundle: Annotated[Path | None, typer.Option(help="Adds registers and spills.")] = None,
    serve: Annotated[bool, typer.Option(help="Serve it, and reload on each change.")] = False,
) -> None:
    """Render the reference site."""
    from gemmary.docs.site import build_site, serve_site

    targets = read_targets(arch)
    # Mistakes surface here, in our words and not as a plugin's failure.
    catalog = building.open_catalog(manifests or [], targets)
    paths = [document.path for document in catalog.documents]
    if bundle:
        Bundle(bundle)
    if serve:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        serve_site(paths, targets, bundle)
    else:
        build_site(paths, targets, bundle, out)
        say(f"{out / 'index.html'}: {count(len(catalog.signatures), 'operation')}")
