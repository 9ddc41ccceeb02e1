"""A made-up recording of a parallel C++ build, of any size.

A process wanders through a fixed call graph: from one sample to the next it returns from some calls
and makes others, and a function's first call sites are its hot ones.
"""

import random
from dataclasses import dataclass
from pathlib import Path

from harness.invented import FRAME_BYTES, FUNCTION_BYTES, PERIOD_NS, Inventor, Process, inventing

JOBS = 20  # processes at a time
SAMPLES_PER_PROCESS = 100
REPEATED_SHARE = 0.1
# Calls go from each layer of functions to the next.
TRUNK_LAYERS, LAYERS, LAYER_FUNCTIONS = 5, 25, 500
DEPTHS = range(15, LAYERS + 1)
RETURNS = range(1, 20)  # how many calls end between two samples
SITES = [0] * 44 + [1] * 10 + [2] * 4 + [3, 3, 4, 5, 6, 7]  # by how often each is taken
LEAF_OFFSETS = range(max(SITES) + 1, FUNCTION_BYTES)
TYPES = [
    "int", "bool", "unsigned long", "llvm::StringRef", "clang::Expr const*", "clang::QualType",
    "llvm::ArrayRef<clang::Decl*>", "std::vector<int, std::allocator<int> >&",
]


@dataclass
class Function:
    """Stacks hold these places in it, as from Inventor.frame()."""

    calls: list[tuple[bytes, "Function"]]  # as SITES has them
    leaves: list[bytes]


def function_name(chance: random.Random, number: int) -> str:
    template = f"<{chance.choice(TYPES)}>" if number % 3 == 0 else ""
    parameters = ", ".join(chance.choices(TYPES, k=chance.randint(1, 4)))
    return f"clang::Pass{number % 211}{template}::visitNode{number}({parameters})"


def call_graph(inventor: Inventor, chance: random.Random) -> Function:
    below: list[Function] = []
    for layer in reversed(range(LAYERS)):
        functions = []
        for n in range(1 if layer < TRUNK_LAYERS else LAYER_FUNCTIONS):
            name = function_name(chance, layer * LAYER_FUNCTIONS + n)
            sites = [
                (inventor.frame(name, 0 if len(below) == 1 else site), chance.choice(below))
                for site in (set(SITES) if below else ())
            ]
            functions.append(Function(
                [sites[site] for site in SITES if sites],
                [inventor.frame(name, offset) for offset in LEAF_OFFSETS],
            ))
        below = functions
    return below[0]


class Walker:
    def __init__(self, root: Function, chance: random.Random) -> None:
        self.draw = chance.random
        self.path = [(b"", root)]  # the callers' frames, innermost first, and the function

    def next_stack(self) -> bytes:
        path, draw = self.path, self.draw
        depth = DEPTHS[int(draw() * len(DEPTHS))]
        returns = RETURNS[int(draw() * len(RETURNS))]
        del path[max(min(len(path) - returns, depth), TRUNK_LAYERS):]
        frames, function = path[-1]
        for _ in range(depth - len(path)):
            site, function = function.calls[int(draw() * len(SITES))]
            frames = site + frames
            path.append((frames, function))
        return function.leaves[int(draw() * len(LEAF_OFFSETS))] + frames


def invent_build(path: Path, samples: int) -> str:
    """Returns a description of what it made."""
    chance = random.Random(1)
    rounds = samples // (JOBS * SAMPLES_PER_PROCESS)
    assert rounds * JOBS * SAMPLES_PER_PROCESS == samples
    processes = [Process("make")] + [
        Process("cc1plus", 0, n // JOBS / rounds, (n // JOBS + 1) / rounds)
        for n in range(rounds * JOBS)
    ]
    with inventing(path, processes, samples // JOBS * PERIOD_NS) as inventor:
        root = call_graph(inventor, chance)
        walkers = [Walker(root, chance) for _ in range(JOBS)]
        stacks: dict[bytes, int] = {}
        rows = []
        for n in range(samples):
            if stacks and chance.random() < REPEATED_SHARE:
                stack = chance.randrange(len(stacks))
            else:
                while (frames := walkers[n % JOBS].next_stack()) in stacks:
                    pass
                stack = stacks[frames] = len(stacks)
            process = 1 + n // (JOBS * SAMPLES_PER_PROCESS) * JOBS + n % JOBS
            rows.append((n / samples, process, stack, 1))
        inventor.stacks((frames, False) for frames in stacks)
        inventor.samples(rows)
    depth = sum(map(len, stacks)) / FRAME_BYTES / len(stacks)
    name_bytes = sum(map(len, inventor.functions)) / len(inventor.functions)
    return (
        f"{samples:,} samples of {len(processes):,} processes have {len(stacks):,} stacks, "
        f"{depth:.0f} frames deep,\nin {len(inventor.functions):,} functions whose names average "
        f"{name_bytes:.0f} bytes."
    )
