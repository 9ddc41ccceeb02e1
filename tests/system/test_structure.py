"""The lint of the tree's structure finds each kind of fault, by the real table of folders."""

import shutil

import pytest

from harness.host import TESTS, run


@pytest.fixture
def lint(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(TESTS.parent / "docs/architecture.md", tmp_path / "docs")

    def lint(files, verb):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        objects = []
        for name in files if verb == "symbols" else ():
            objects.append(tmp_path / "obj" / name.replace(".c", ".o"))
            objects[-1].parent.mkdir(parents=True, exist_ok=True)
            run("cc", "-c", tmp_path / name, "-o", objects[-1])
        result = run(TESTS / "structure.py", verb, *objects, cwd=tmp_path, status=1)
        return set(result.stdout.splitlines())
    return lint


def test_includes_are_held_to_the_table(lint):
    assert lint({
        "cli/export/json.h": "#include <curl/curl.h>",
        "cli/net/a.c": '#include <curl/curl.h>\n#include "export/json.h"',
        "cli/a.c": '#include "export/json.h"\n#include "track/a.h"',
        "cli/new/a.c": "",
        "daemon/base/a.h": "#include <systemd/sd-bus.h>\n#include <zlib.h>",
        "daemon/load/a.c": "#include <gelf.h>\n#include <elfutils/libdw.h>",
        "daemon/store/a.h": '#include <sqlite3.h>\n#include "base/a.h"',
        "daemon/track/a.h": '#include "../store/a.h"\n#include <sqlite3.h>',
        "daemon/a.c": '#include "track/a.h"\n#include <bpf/libbpf.h>',
    }, "includes") == {
        "cli/export/json.h:1: only cli/net/ may use libcurl",
        "cli/net/a.c:2: cli/net/ may not use cli/export/",
        "cli/a.c:2: cli/ may not use daemon/track/",
        "cli/new/a.c:1: cli/new/ has no row in docs/architecture.md",
        "daemon/base/a.h:2: daemon/base/ may not use zlib",
        "daemon/load/a.c:1: only daemon/worker/ may use libelf",
        "daemon/load/a.c:2: only daemon/worker/ may use libdw",
        "daemon/track/a.h:1: daemon/track/ may not use daemon/store/",
        "daemon/track/a.h:2: only daemon/store/ may use sqlite3",
        "daemon/a.c:2: only daemon/capture/ may use libbpf",
    }


def test_dead_functions_and_stray_calls_are_found(lint):
    assert lint({
        "cli/main.c": "int elf_used(void), sqlite3_step(void);\n"
                      "int main(void) { return elf_used() + sqlite3_step(); }",
        "daemon/store/a.c": "int inner(void) { return 0; }\n"
                            "int elf_used(void) { return inner(); } /* not dead() */\n"
                            "int dead(void) { return 0; }",
    }, "symbols") == {
        "cli/main.c:1: only daemon/store/ may use sqlite3",
        "daemon/store/a.c:3: no program uses dead",
    }
