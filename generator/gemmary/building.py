"""From manifests to cubins: all at once into a bundle, or one at a time on demand."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gemmary.bundle.backward import Backward
from gemmary.bundle.records import Kernel, variant_of
from gemmary.bundle.schedule import Schedule
from gemmary.bundle.tuning import Tuning
from gemmary.bundle.writer import Built, write_bundle
from gemmary.catalog.catalog import Catalog
from gemmary.catalog.derivations import Derivations
from gemmary.catalog.parsing import is_designed_for
from gemmary.codegen.headers import read_headers
from gemmary.codegen.render import render
from gemmary.errors import BuildError
from gemmary.hardware.architectures import DEFAULT_TARGET
from gemmary.locks import thread_lock
from gemmary.manifest.document import parse, read_all, stock_manifests
from gemmary.manifest.models import Manifest
from gemmary.output import Output
from gemmary.toolchain.cu12 import Cu12, installed_versions
from gemmary.toolchain.cubins import Compiler, Cubin, Farm, compile_cubins
from gemmary.toolchain.nvcc import Nvcc
from gemmary.toolchain.unit import CompilerError, Unit

Progress = Callable[[int, int], None]
"""Is told how many cubins have been compiled, and of how many."""


def _quietly(done: int, total: int) -> None:
    pass


def open_catalog(
    manifests: Sequence[Path | Manifest | Mapping[str, Any]], targets: Iterable[str] = ()
) -> Catalog:
    """With no manifests, the stock ones."""
    return Catalog(read_all(manifests or stock_manifests()), tuple(targets))


def choose_compiler(toolchain: str | None) -> Compiler:
    """Installing the cu12 extra says that CUDA 13 will not do, so that becomes the default."""
    if toolchain == "cu12" or (toolchain is None and installed_versions()):
        return Cu12()
    return Nvcc()


def matching(kernels: Iterable[Kernel], pattern: str) -> list[Kernel]:
    """The kernels whose name, or whose operation's name, fits one of some comma-separated globs."""
    globs = pattern.split(",")
    return [
        k for k in kernels if any(fnmatchcase(n, g) for g in globs for n in (k.name, k.operation))
    ]


def distinct(groups: Iterable[Iterable[Kernel]]) -> tuple[Kernel, ...]:
    """The kernels of all the groups, once each."""
    return tuple({kernel.name: kernel for group in groups for kernel in group}.values())


class OnDemand:
    """A kernel source that compiles each program when it is first wanted."""

    def __init__(self, catalog: Catalog, compiler: Compiler | None = None) -> None:
        self.catalog = catalog
        self.compiler = compiler or choose_compiler(None)
        self.signatures = catalog.signatures
        self._sources: dict[str, str] = {}
        self.tuning = Tuning()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the manifests' text, so that it needs no file."""
        texts = [(str(document.path), document.text) for document in self.catalog.documents]
        return _from_texts, (texts,), {"tuning": self.tuning}

    def on(self, catalog: Catalog) -> "OnDemand":
        """The same compiler and tuning, for another catalog."""
        other = OnDemand(catalog, self.compiler)
        other.tuning = self.tuning
        return other

    @property
    def headers(self) -> Mapping[str, str]:
        return read_headers()

    def kernels(self, operation: str, targets: Sequence[str] | None) -> tuple[Kernel, ...]:
        """Those that are listed, and those that the tuning names for the same architecture."""
        targets = [DEFAULT_TARGET] if targets is None else targets[:1]
        names = sorted({choice.kernel for choice in self.tuning.choices})
        tuned = [
            kernel
            for target in targets
            for name in names
            if is_designed_for(name, target)
            and (kernel := self.catalog.kernel_named(operation, name, target))
        ]
        return _joined(self.catalog.kernels(operation, targets), tuned)

    def kernel_named(self, operation: str, name: str, targets: Sequence[str]) -> Kernel | None:
        return self.catalog.kernel_named(operation, name, targets[0]) if targets else None

    def select(
        self, operation: str, targets: Sequence[str], pattern: str
    ) -> dict[str, tuple[Kernel, ...]]:
        """For each target, the kernels that fit some globs, and any that one names in full."""
        named: dict[str, list[Kernel]] = {target: [] for target in targets}
        for name in sorted(pattern.split(",")):
            legal = {t: k for t in targets if (k := self.catalog.kernel_named(operation, name, t))}
            # A newer target could run it too, but has kernels of its own.
            for target in [t for t in legal if is_designed_for(name, t)] or legal:
                named[target].append(legal[target])
        return {
            target: _joined(matching(self.kernels(operation, [target]), pattern), named[target])
            for target in targets
        }

    def schedule(self, kernel: Kernel) -> Schedule:
        return self.catalog.schedule(kernel)

    def source(self, program: str) -> str:
        if program not in self._sources:
            self._sources[program] = render(self.catalog.blueprints[program])
        return self._sources[program]

    def unit(self, program: str) -> Unit:
        return Unit.gather(program, self.source(program), self.headers)

    def compile(
        self,
        work: Iterable[tuple[str, str]],
        farm: Farm | None = None,
        on_progress: Progress = _quietly,
    ) -> list[Cubin]:
        """Each program for its target."""
        # Threads that start together would each read the templates and ask the compiler's version.
        with thread_lock("units"):
            units = [(self.unit(program), target) for program, target in work]
            for target in {target for _, target in units}:
                self.compiler.identity(target)
        try:
            return compile_cubins(self.compiler, units, farm, on_progress)
        except CompilerError as error:
            raise BuildError(f"{self.catalog.origin(error.program)}: {error}") from None

    def cubin(self, program: str, targets: Sequence[str]) -> bytes:
        return self.compile([(program, targets[0])])[0].image


def _joined(listed: Sequence[Kernel], others: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """Each of `others` goes with its variant, since the order of variants settles ties."""
    by_variant: dict[object, list[Kernel]] = {}
    for kernel in distinct([listed, others]):
        by_variant.setdefault(variant_of(kernel), []).append(kernel)
    return distinct(by_variant.values())


def _from_texts(texts: Iterable[tuple[str, str]]) -> OnDemand:
    return OnDemand(Catalog([parse(Path(path), text) for path, text in texts]))


@dataclass(frozen=True)
class BuildReport:
    bundle: Path
    built: Sequence[Built]
    compiled: int
    """How many did not come from the cache."""


def build(
    source: OnDemand,
    targets: Sequence[str],
    out: Path,
    pattern: str = "*",
    farm: Farm | None = None,
    on_progress: Progress = _quietly,
) -> BuildReport:
    """Writes OUT/src and OUT/kernels.zip."""
    targets = sorted(targets)
    # The order in which the files were named must not show in the bundle.
    documents = sorted(source.catalog.documents, key=lambda each: (each.path.name, each.text))
    entries = {name: entry for each in documents for name, entry in each.operations.items()}
    backwards: list[Backward] = []
    if trained := [name for name, entry in entries.items() if entry.gradients]:
        source = source.on(derivations := Derivations(documents))
    catalog, selected = source.catalog, {n: source.select(n, targets, pattern) for n in entries}
    for name in trained:
        for backward, its_targets in derivations.for_bundle(name, selected[name]):
            backwards.append(backward)
            for derived, target in itertools.product(backward.operations, its_targets):
                selected.setdefault(derived, {})[target] = catalog.kernels(derived, [target])
    chosen = [
        (kernel, target)
        for target in targets
        for by_target in selected.values()
        for kernel in by_target.get(target, ())
    ]
    schedules = {kernel.name: catalog.schedule(kernel) for kernel, _ in chosen}
    wanted = dict.fromkeys(
        (program.name, target)
        for kernel, target in chosen
        for program in schedules[kernel.name].programs()
    )
    sources = {name: source.source(name) for name, _ in wanted}
    operations = [
        (catalog.signatures[name], kernels)
        for name, by_target in selected.items()
        if (kernels := distinct(by_target.values()))
    ]
    manifests = [(document.path.name, document.text) for document in documents]
    tuning = Tuning(each for each in source.tuning.choices if each.kernel in sources)
    output = Output(out)
    with output.claimed():
        # The sources come first, for whoever must look into a compiler's error.
        output.write_sources(sources)
        cubins = source.compile(wanted, farm, on_progress)
        built = [
            Built(name, target, sources[name], cubin.image, cubin.registers, cubin.spilled_bytes)
            for (name, target), cubin in zip(wanted, cubins, strict=True)
        ]
        parts = operations, schedules, built, source.headers, manifests, tuning, backwards
        write_bundle(output.bundle, *parts)
        output.remove_other_sources(sources)
    return BuildReport(output.bundle, built, sum(not cubin.was_cached for cubin in cubins))
