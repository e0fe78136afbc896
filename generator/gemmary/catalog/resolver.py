"""Completes a kernel entry, or says why it cannot be done and what would work."""

from collections.abc import Iterator
from itertools import combinations

from gemmary.bundle.records import TACTIC_FIELDS, Variant
from gemmary.catalog import hopper, portable
from gemmary.catalog.design import Choices, Design
from gemmary.catalog.rejection import Rejection, Unsuited
from gemmary.hardware.architectures import ARCHITECTURES, Architecture

_ROOMIEST = ARCHITECTURES["sm_90a"]


def resolve(variant: Variant, choices: Choices, target: Architecture) -> Design:
    """The best design that honours `choices`."""
    arch = ARCHITECTURES[choices["arch"]] if "arch" in choices else target.designed_as
    if not target.includes(arch.name):
        raise Rejection("arch", f"{arch.name} is newer than {target.name}", too_new=True)
    outcome = _best(variant, choices, arch)
    if isinstance(outcome, Design):
        _check_target(outcome, target)
        return outcome
    # Hopper has every instruction, and as much shared memory as any.
    if "arch" not in choices and target is not _ROOMIEST:
        outcome.too_new = isinstance(_best(variant, choices, _ROOMIEST), Design)
    raise outcome


def _best(variant: Variant, choices: Choices, arch: Architecture) -> Design | Rejection:
    rejections = []
    for outcome in _attempts(variant, choices, arch):
        if isinstance(outcome, Design):
            return outcome
        rejections.append(outcome)
    # The most telling objection is a fitting mainloop's, to something that the user wrote.
    return min(rejections, key=lambda each: (isinstance(each, Unsuited), each.field not in choices))


def _attempts(
    variant: Variant, choices: Choices, arch: Architecture
) -> Iterator[Design | Rejection]:
    families = {"warp_specialized": [hopper], None: [hopper, portable]}
    for family in families.get(choices.get("mainloop"), [portable]):
        try:
            for completed in family.completions(variant, choices, arch):
                try:
                    yield family.design(variant, completed, arch)
                except Rejection as rejection:
                    yield rejection
        except Unsuited as rejection:
            yield rejection


def _check_target(design: Design, target: Architecture) -> None:
    if design.tactic.mainloop == "warp_specialized" and target.name != "sm_90a":
        raise Rejection("mainloop", "warp_specialized runs only on sm_90a", too_new=True)
    if design.shared_bytes > target.shared_bytes:
        rule = f"it needs {design.shared_bytes} bytes of shared memory, more than {target.name} has"
        raise Rejection("tile", rule, too_new=True)


def find_remedy(variant: Variant, choices: Choices, blamed: str, target: Architecture) -> str:
    """Frees the fewest fields that let the entry resolve, and reports the values they took."""
    fields = sorted(choices.keys() & TACTIC_FIELDS, key=lambda field: (field != blamed, field))
    for count in (*range(min(3, len(fields))), len(fields)):
        for freed in combinations(fields, count):
            kept = {field: value for field, value in choices.items() if field not in freed}
            try:
                tactic = resolve(variant, kept, target).tactic
            except Rejection:
                continue
            changes = [f"{f}: {v}" for f in freed if (v := getattr(tactic, f)) != choices[f]]
            return f"Try {', '.join(changes)}"
    bare = {name: value for name, value in choices.items() if name not in fields}
    oldest = next(a for a in ARCHITECTURES.values() if isinstance(_best(variant, bare, a), Design))
    return f"Build with --arch {oldest.name}"
