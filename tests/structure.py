#!/usr/bin/python3
"""Holds the tree to the table of folders in docs/architecture.md, and finds code that is dead.

    tests/structure.py includes
    tests/structure.py symbols OBJECT...

Both run at the top of a tree, print each fault as FILE:LINE: TEXT, and exit 1 if there is one.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

TABLE = Path("docs/architecture.md")
TOPS = ("bindings", "bpf", "cli", "daemon", "include")
SEARCH_PATH = (Path("include"), Path("daemon"), Path("cli"))
CONTRACTS = Path("include/profd")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
# By their headers. Those that libbpf has for BPF programs are macros, and link nothing.
LIBRARIES = {
    "libbpf": r"bpf/(bpf|btf|libbpf\w*)\.h|.*\.skel\.h",
    "libelf": r"(gelf|libelf)\.h",
    "libdw": r"dwarf\.h|elfutils/libdw.*",
    "sqlite3": r"sqlite3\w*\.h",
    "libcurl": r"curl/.*",
    "libsystemd": r"systemd/.*",
    "libseccomp": r"seccomp\.h",
    "inih": r"ini\.h",
    "xxHash": r"xxh\w+\.h",
    "zlib": r"zlib\.h",
}
# By their functions, whose declarations a header of ours may pass on.
CALLS = {
    "libbpf": r"(bpf|btf|libbpf|ring_buffer)_",
    "libelf": r"g?elf(32|64)?_",
    "libdw": r"(dwarf|dwelf|dwfl)_",
    "sqlite3": r"sqlite3_",
    "libcurl": r"curl_",
}


@dataclass(frozen=True)
class Rule:
    folders: set[Path]
    libraries: set[str]
    owns_libraries: bool  # no other folder may use them; else it may use no others


def read_rule(folder: Path, text: str, folders: list[Path]) -> Rule:
    by_name = {each.name: each for each in folders}
    allowed = {folder, CONTRACTS, *(by_name[name] for name in re.findall(r"`(\w+)`", text))}
    if "its subfolders" in text:
        allowed |= {each for each in folders if each.parent == folder}
    libraries = set(re.findall(r"\w+", text)) & LIBRARIES.keys()
    return Rule(allowed, libraries, "the only user of" in text)


def read_rules() -> dict[Path, Rule]:
    rows = re.findall(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", TABLE.read_text(), re.MULTILINE)
    folders = [Path(folder) for folder, _ in rows]
    return {Path(folder): read_rule(Path(folder), text, folders) for folder, text in rows}


def includes(source: Path) -> Iterator[tuple[int, str, Path | None]]:
    """The line, the name, and the file if it is one of ours."""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            places = ((source.parent,) if match[1] == '"' else ()) + SEARCH_PATH
            ours = [place / match[2] for place in places if (place / match[2]).is_file()]
            yield number, match[2], ours[0].resolve().relative_to(Path.cwd()) if ours else None


def check_library(library: str, folder: Path, rules: dict[Path, Rule]) -> Iterator[str]:
    rule = rules[folder]
    owners = [owner for owner, each in rules.items()
              if each.owns_libraries and library in each.libraries]
    if owners and folder not in owners:
        yield f"only {owners[0]}/ may use {library}"
    elif rule.libraries and not rule.owns_libraries and library not in rule.libraries:
        yield f"{folder}/ may not use {library}"


def check_source(source: Path, rules: dict[Path, Rule]) -> Iterator[str]:
    folder = source.parent
    for line, name, header in includes(source):
        if header and header.parent not in rules[folder].folders:
            yield f"{source}:{line}: {folder}/ may not use {header.parent}/"
        for library, headers in LIBRARIES.items():
            if not header and re.fullmatch(headers, name):
                yield from (f"{source}:{line}: {x}" for x in check_library(library, folder, rules))


def check_includes() -> Iterator[str]:
    rules = read_rules()
    for source in sorted(each for top in TOPS for each in Path(top).rglob("*.[ch]")):
        if source.parent in rules:
            yield from check_source(source, rules)
        else:
            yield f"{source}:1: {source.parent}/ has no row in {TABLE}"


def lines_naming(source: Path, name: str) -> list[int]:
    """Once for each time, outside comments."""
    code = re.sub(r"/\*.*?\*/", lambda comment: "\n" * comment[0].count("\n"), source.read_text(),
                  flags=re.DOTALL)
    return [code.count("\n", 0, match.start()) + 1 for match in re.finditer(rf"\b{name}\b", code)]


def check_symbols(objects: list[str]) -> Iterator[str]:
    """A symbol that no other object refers to is dead, unless its own file names it again."""
    rules = read_rules()
    listing = subprocess.check_output(["nm", "-A", "-P", "--extern-only", *objects], text=True)
    symbols = [line.split()[:3] for line in listing.splitlines()]
    used = {"main", *(name for _, name, kind in symbols if kind == "U")}
    defined = {name for _, name, kind in symbols if kind != "U"}
    for owner, name, kind in symbols:
        source = Path(owner.rpartition("obj/")[2]).with_suffix(".c")
        if name not in used and len(lines := lines_naming(source, name)) == 1:
            yield f"{source}:{lines[0]}: no program uses {name}"
        for library, calls in CALLS.items():
            if name not in defined and re.match(calls, name):
                for fault in check_library(library, source.parent, rules):
                    yield f"{source}:{min(lines_naming(source, name), default=1)}: {fault}"


def main() -> int:
    verb, *objects = sys.argv[1:]
    faults = list(check_includes() if verb == "includes" else check_symbols(objects))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
