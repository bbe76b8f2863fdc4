"""What the runner asks of a system."""

from dataclasses import dataclass
from typing import Protocol

from bench.data.truth import Truth
from bench.measure import Build, Contender


@dataclass(frozen=True)
class Options:
    """The command line's choices that systems need."""

    # How many queries, from the first, every system is timed on.
    sample: int
    fresh: bool
    retune: bool
    targets: list[float]
    engines: list[str]
    index_options: list[str]
    settings: dict[str, str]


class System(Protocol):
    """Made once per data set, which builds its indexes or finds them in the cache."""

    builds: list[Build]

    def contenders(self, truth: Truth) -> list[Contender]:
        """Return the system at each of its settings, ready for this workload."""
