"""Completes a kernel entry, or says why it cannot be done and what would work."""

from collections.abc import Iterator
from itertools import combinations

from gemmary.bundle.records import Variant
from gemmary.catalog import hopper
from gemmary.catalog.design import Choices, Design
from gemmary.catalog.rejection import Rejection
from gemmary.hardware.architectures import ARCHITECTURES, Architecture


def resolve(variant: Variant, choices: Choices, target: Architecture) -> Design:
    """The best design that honours `choices`."""
    arch = ARCHITECTURES[choices["arch"]] if "arch" in choices else target
    if not target.includes(arch.name):
        raise Rejection("arch", f"{arch.name} is newer than {target.name}", too_new=True)
    rejections = []
    for outcome in _attempts(variant, choices, arch):
        if isinstance(outcome, Design):
            _check_target(outcome, target)
            return outcome
        # The entry's own arch is the user's choice, so too old a one is a mistake.
        outcome.too_new &= "arch" not in choices
        rejections.append(outcome)
    # The most telling rejection is one of something that the user wrote.
    raise next((each for each in rejections if each.field in choices), rejections[0])


def _attempts(
    variant: Variant, choices: Choices, arch: Architecture
) -> Iterator[Design | Rejection]:
    for completed in hopper.completions(variant, choices):
        try:
            yield hopper.design(variant, completed, arch)
        except Rejection as rejection:
            yield rejection


def _check_target(design: Design, target: Architecture) -> None:
    if design.tactic.mainloop == "warp_specialized" and target.name != "sm_90a":
        raise Rejection("mainloop", "warp_specialized runs only on sm_90a", too_new=True)
    if design.shared_bytes > target.shared_bytes:
        rule = f"it needs {design.shared_bytes} bytes of shared memory, more than {target.name} has"
        raise Rejection("tile", rule, too_new=True)


def find_remedy(variant: Variant, choices: Choices, blamed: str, target: Architecture) -> str:
    """Frees the fewest fields that let the entry resolve, and reports the values they took."""
    fields = sorted(choices, key=lambda field: field != blamed)
    for count in (*range(min(3, len(fields))), len(fields)):
        for freed in combinations(fields, count):
            kept = {field: value for field, value in choices.items() if field not in freed}
            try:
                tactic = resolve(variant, kept, target).tactic
            except Rejection:
                continue
            changes = [f"{f}: {v}" for f in freed if (v := getattr(tactic, f)) != choices[f]]
            return f"Try {', '.join(changes)}"
    for newer in ARCHITECTURES.values():
        try:
            resolve(variant, {}, newer)
        except Rejection:
            continue
        return f"Build with --arch {newer.name}"
    return "Try element: f16"
