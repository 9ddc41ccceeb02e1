#!/usr/bin/python3
"""Rewrites the generated part of profctl.1.scd from the --help of a built profctl.

    packaging/man/update.py build/profctl

The result is committed, so that building the page runs no program of the target architecture.
"""

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).with_name("profctl.1.scd")
BEGIN = "; From here to the next comment, update.py writes what profctl --help says.\n"
END = "; The end of the generated part.\n"
OPTION = re.compile(r"  (?:(-\w), |    )(--[\w-]+) (\S*) +(.+)")


@dataclass(frozen=True)
class Group:
    title: str
    options: tuple[tuple[str, ...], ...]  # letter, name, value and help
    footer: str


@dataclass(frozen=True)
class Verb:
    name: str
    synopsis: str
    description: str
    groups: tuple[Group, ...]


def ask(profctl: str, *verb: str) -> list[str]:
    """The paragraphs of a --help."""
    return subprocess.check_output([profctl, *verb, "--help"], text=True).rstrip().split("\n\n")


def read_verb(profctl: str, name: str) -> Verb:
    usage, description, *paragraphs = ask(profctl, name)
    groups: list[Group] = []
    for paragraph in paragraphs:
        if paragraph.startswith(" "):
            groups[-1] = Group(groups[-1].title, groups[-1].options, paragraph)
            continue
        title, *lines = paragraph.splitlines()
        options = tuple(OPTION.findall(paragraph))
        if len(options) != len(lines):
            sys.exit(f"cannot read this help of {name}:\n{paragraph}")
        groups.append(Group(title.rstrip(":"), options, ""))
    return Verb(name, usage.removeprefix(f"Usage: profctl {name}"), description, tuple(groups))


def read_verbs(profctl: str) -> list[Verb]:
    (listing,) = (text for text in ask(profctl) if text.startswith("Verbs:"))
    return [read_verb(profctl, line.split()[0]) for line in listing.splitlines()[1:]]


def escape(text: str) -> str:
    return re.sub(r"\\|\*|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def prose(text: str) -> str:
    # scdoc gives a meaning to some characters at the start of a line.
    lines = textwrap.wrap(
        escape(" ".join(text.split())), 80, break_long_words=False, break_on_hyphens=False
    )
    return "".join(re.sub(r"^[-.\[|#;:`]", r"\\\g<0>", line) + "\n" for line in lines) + "\n"


def format_group(group: Group) -> str:
    text = ""
    for letter, name, value, meaning in group.options:
        names = ", ".join(f"*{spelling}*" for spelling in (letter, name) if spelling)
        text += f"{names}{f' _{value}_' if value else ''}\n\t{escape(meaning)}.\n\n"
    return text + (prose(group.footer) if group.footer else "")


def generate(verbs: list[Verb]) -> str:
    """A group of options that several verbs take is described once, after them."""
    users: dict[Group, list[str]] = {}
    for verb in verbs:
        for group in verb.groups:
            users.setdefault(group, []).append(verb.name)

    text = "# VERBS\n\n"
    for verb in verbs:
        text += f"## {verb.name}\n\n*profctl {verb.name}*{escape(verb.synopsis)}\n\n"
        text += prose(verb.description)
        text += "".join(format_group(group) for group in verb.groups if len(users[group]) == 1)

    text += "# OPTIONS\n\n"
    for group, names in users.items():
        if len(names) == len(verbs):
            text += f"## {group.title}\n\nBefore or after any verb.\n\n{format_group(group)}"
        elif len(names) > 1:
            takers = ", ".join(f"*{name}*" for name in names)
            text += f"## {group.title}\n\nFor {takers}.\n\n{format_group(group)}"
    return text


def updated_page(profctl: str) -> str:
    head, rest = PAGE.read_text().split(BEGIN)
    return head + BEGIN + generate(read_verbs(profctl)) + END + rest.split(END)[1]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    PAGE.write_text(updated_page(sys.argv[1]))
