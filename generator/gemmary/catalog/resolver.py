"""Completes a kernel entry, or says why it cannot be done and what would work."""

from collections.abc import Iterator
from itertools import combinations, groupby

from gemmary.catalog.choices import Request
from gemmary.catalog.design import Design
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.catalog.rejection import Rejection, Unsuited
from gemmary.hardware.architectures import ARCHITECTURES, Architecture

# It has every feature, and as much shared memory as any.
_MOST_CAPABLE = ARCHITECTURES["sm_90a"]


def resolve(request: Request, target: Architecture) -> Design:
    """The best design that honours the request's choices."""
    named = request.choices.arch
    arch = ARCHITECTURES[named] if named else target.designed_as
    # An entry's `arch` is the oldest target that it is for, whatever features it turns out to use.
    if arch.capability > target.capability:
        raise Rejection("arch", f"{arch.name} is newer than {target.name}", too_new=True)
    outcome = _best(request, arch)
    if isinstance(outcome, Design):
        _check_target(outcome, target)
        return outcome
    if not named and target is not _MOST_CAPABLE:
        outcome.too_new = isinstance(_best(request, _MOST_CAPABLE), Design)
    raise outcome


def _best(request: Request, arch: Architecture) -> Design | Rejection:
    rejections = []
    for outcome in _attempts(request, arch):
        if isinstance(outcome, Design):
            return outcome
        # Its traceback would tie this frame, and so a caller's arrays, into a cycle.
        rejections.append(outcome.with_traceback(None))
    # The most telling objection is a fitting mainloop's, to something that the user wrote.
    # The least telling only rules out a mainloop.
    given = request.choices.given()
    return min(
        rejections,
        key=lambda r: (isinstance(r, Unsuited), r.field not in given, r.field == "mainloop"),
    )


def _attempts(request: Request, arch: Architecture) -> Iterator[Design | Rejection]:
    mainloops = [m for m in MAINLOOPS.values() if request.choices.mainloop in (None, m.name)]
    for completions, sharing in groupby(mainloops, lambda mainloop: mainloop.completions):
        try:
            for draft in completions(request, arch, list(sharing)):
                try:
                    yield draft.mainloop.design(draft)
                except Rejection as rejection:
                    yield rejection
        except Unsuited as rejection:
            yield rejection


def _check_target(design: Design, target: Architecture) -> None:
    """Checks that a design for an older architecture also runs on the target."""
    mainloop = MAINLOOPS[design.tactic.mainloop]
    if not mainloop.needs <= target.features:
        raise Rejection("mainloop", mainloop.needs_rule, too_new=True)
    if design.shared_bytes > target.shared_bytes:
        rule = f"it needs {design.shared_bytes} bytes of shared memory, more than {target.name} has"
        raise Rejection("tile", rule, too_new=True)


def find_remedy(request: Request, blamed: str, target: Architecture) -> str:
    """Frees the fewest fields that let the entry resolve, and reports the values they took."""
    given = request.choices.given()
    fields = sorted(given, key=lambda field: (field != blamed, field))
    for count in (*range(min(3, len(fields))), len(fields)):
        for freed in combinations(fields, count):
            try:
                tactic = resolve(request.without(freed), target).tactic
            except Rejection:
                continue
            changes = [f"{f}: {v}" for f in freed if (v := getattr(tactic, f)) != given[f]]
            return f"Try {', '.join(changes)}"
    bare = request.without(fields)
    oldest = next(a for a in ARCHITECTURES.values() if isinstance(_best(bare, a), Design))
    return f"Build with --arch {oldest.name}"
