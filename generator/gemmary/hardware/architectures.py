"""GPU architectures."""

from dataclasses import dataclass

# These capabilities share cubins with no other, in either direction.
_JETSONS = frozenset({72, 87, 101, 110})


@dataclass(frozen=True)
class Architecture:
    name: str
    capability: int
    """Ten times the major version, plus the minor."""
    shared_bytes: int
    """The most that one block can have."""
    multiprocessors: int
    """On its best-known card, which is the one that the emulator imitates."""
    twin: str | None = None
    """An older architecture with the same limits, whose kernels, names and presets it takes."""

    @property
    def designed_as(self) -> "Architecture":
        return ARCHITECTURES[self.twin or self.name]

    def runs_on(self, capability: int) -> bool:
        """Whether a card of that capability runs cubins built for this."""
        if self.name.endswith("a") or _JETSONS & {capability, self.capability}:
            return capability == self.capability
        return capability // 10 == self.capability // 10 and capability >= self.capability

    def includes(self, older: str) -> bool:
        return self.capability >= ARCHITECTURES[older].capability


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("sm_70", 70, 96 * 1024, 80),
        Architecture("sm_75", 75, 64 * 1024, 40),
        Architecture("sm_80", 80, 163 * 1024, 108),
        Architecture("sm_86", 86, 99 * 1024, 84),
        Architecture("sm_87", 87, 163 * 1024, 16),
        Architecture("sm_89", 89, 99 * 1024, 128),
        Architecture("sm_90a", 90, 227 * 1024, 132),
        Architecture("sm_100", 100, 227 * 1024, 148),
        Architecture("sm_103", 103, 227 * 1024, 160, twin="sm_100"),
        Architecture("sm_110", 110, 227 * 1024, 20),
        Architecture("sm_120", 120, 99 * 1024, 170),
        Architecture("sm_121", 121, 99 * 1024, 48, twin="sm_120"),
    )
}

DEFAULT_TARGET = "sm_90a"


def targets_for(capability: int) -> list[str]:
    """The targets whose cubins a card runs, best first."""
    return [name for name, arch in reversed(ARCHITECTURES.items()) if arch.runs_on(capability)]
