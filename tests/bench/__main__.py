"""Runs the named benchmarks, or all. A benchmark is a module here with run(directory) -> Report."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
import tempfile
from pathlib import Path

from harness.host import BUILD, isolate

PREFIX = "bench_"


def main() -> int:
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    known = [name.removeprefix(PREFIX) for name in modules if name.startswith(PREFIX)]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")

    isolate()
    print(f"Linux {platform.release()}, {os.cpu_count()} CPUs")
    met = True
    for name in names:
        module = importlib.import_module(f"bench.{PREFIX}{name}")
        print(f"\n== {name}: {module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="profd-bench-") as directory:
            report = module.run(Path(directory))
        print(report)
        (BUILD / f"bench-{name}.txt").write_text(f"{report}\n")
        met &= report.met
    return 0 if met else 1


sys.exit(main())
