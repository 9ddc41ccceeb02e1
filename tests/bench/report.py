"""What a benchmark hands back: its figures, and how they stand against their targets."""

from dataclasses import dataclass, field
from statistics import median
from typing import Iterable, Sequence


class Spread:
    """One figure, measured repeatedly. It formats as "median (least to greatest)"."""

    def __init__(self, values: Iterable[float]) -> None:
        self.values = sorted(values)
        self.median = median(self.values)

    def __format__(self, spec: str) -> str:
        return f"{self.median:{spec}} ({self.values[0]:{spec}} to {self.values[-1]:{spec}})"


@dataclass
class Target:
    name: str
    measured: str
    wanted: str
    met: bool


def fraction_target(name: str, divisors: Spread, wanted: int) -> Target:
    return Target(name, f"1/{divisors:.1f}", f"1/{wanted} or less", divisors.median >= wanted)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is text, and the others are figures."""
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in rows
    )


@dataclass
class Report:
    table: list[list[str]]  # the first row is the heading
    targets: list[Target]
    notes: list[str] = field(default_factory=list)

    @property
    def met(self) -> bool:
        return all(target.met for target in self.targets)

    def __str__(self) -> str:
        targets = [["", "measured", "target", ""]] + [
            [target.name, target.measured, target.wanted, "met" if target.met else "MISSED"]
            for target in self.targets
        ]
        return "\n\n".join([format_table(self.table), format_table(targets), *self.notes])
