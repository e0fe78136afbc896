"""The kernel entries that apply when an operation lists none."""

from functools import cache

from gemmary.bundle.records import Variant, is_scaled, scales_along_k
from gemmary.catalog.pairings import pairing_of
from gemmary.catalog.scales import before_rounding
from gemmary.catalog.variants import multiplied_elements
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.manifest.document import MANIFESTS_FOLDER, read_text
from gemmary.manifest.models import KernelEntry, Model
from gemmary.manifest.syntax import read_yaml
from gemmary.manifest.values import Listed


class Preset(Model):
    """The kernel entries for some variants on some targets."""

    targets: Listed[str]
    when: dict[str, Listed[str]]
    """The values that a variant must have, by field. Only one that names `cuts` is for groups."""
    kernels: Listed[KernelEntry]


@cache
def _presets() -> list[Preset]:
    files = sorted((MANIFESTS_FOLDER / "presets").glob("*.yaml"))
    return [
        Preset(**each)
        for file in files
        for each in read_yaml(file.name, read_text(file))[0]["presets"]
    ]


def preset_entries(variant: Variant, epilogue: Epilogue, target: str) -> tuple[KernelEntry, ...]:
    """The first preset that fits. With none, one empty entry leaves every choice open."""
    variant = before_rounding(variant)
    elements = (variant.element, variant.element_b)
    layouts = (variant.layout_a, variant.layout_b, variant.layout_d)
    facts = vars(variant) | {
        "converts": "no" if multiplied_elements(*elements) == elements else "yes",
        "scales": "along_k" if scales_along_k(variant) else "outer" if is_scaled(variant) else "no",
        "interleaved": "yes" if any(LAYOUTS[name].interleave > 1 for name in layouts) else "no",
        "output_bits": str(ELEMENTS[variant.output].bits),
        "ranges": str(pairing_of(epilogue).ranges),
        "only_reduces": "yes" if epilogue.only_reduces else "no",
    }
    target = ARCHITECTURES[target].designed_as.name
    for preset in _presets():
        when = {"cuts": (None,), **preset.when}
        if target in preset.targets and all(facts[k] in v for k, v in when.items()):
            return preset.kernels
    return (KernelEntry(),)
