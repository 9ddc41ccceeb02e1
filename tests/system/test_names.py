"""A frame is named from the code that ran, whatever has become of its file."""

import os
import shutil

import pytest

from checks import assert_complete, assert_spun, only
from harness.host import wait_until
from harness.readers import callgrind_self_costs, inline_chain
from harness.workloads import SOURCES, Paused, spinner, workload

UNSHARED = ("unshare", "--mount", "sh", "-c")


def assert_ran(recording, function, ms, but_not=None):
    stacks = recording.stacks()
    assert_spun(stacks, "main", function, ms=ms)
    assert_complete(stacks.through(function))
    assert but_not not in stacks.functions()


def finish_once_named(child, recording, function):
    """For a file that will be out of reach: on a busy host profd may be slow to open it."""
    child.resume()
    wait_until(lambda: function in recording.where("--pid", child.pid).top(), "it has been named")
    child.finish()


def profile_until_named(profd, function, *command):
    with profd.session() as recording, Paused(*command) as child:
        finish_once_named(child, recording, function)
    return recording.where("--pid", child.pid)


@pytest.fixture
def program(tmp_path):
    """A copy of the spinner "alpha" that profd has never seen."""
    return shutil.copy(spinner("alpha"), tmp_path / "program")


def test_program_that_has_exited(profd, program):
    recording = profd.profile(program, 200)
    program.unlink()
    assert_ran(recording, "alpha", 200)


@pytest.mark.parametrize("fate", ["deleted", "renamed over"])
def test_running_program_whose_file_is_gone(profd, program, fate):
    with Paused(program, 200) as child:
        if fate == "deleted":
            program.unlink()
        else:
            os.rename(shutil.copy(spinner("beta"), program.with_name("new")), program)
        with profd.session() as recording:
            finish_once_named(child, recording, "alpha")
    assert_ran(recording, "alpha", 200, but_not="beta")


def test_path_rebuilt_in_place(profd, program):
    inode = program.stat().st_ino
    pids = {}
    with profd.session() as recording:
        for name in ("alpha", "beta"):
            program.write_bytes(spinner(name).read_bytes())
            with Paused(program, 200) as child:
                finish_once_named(child, recording, name)
            pids[name] = child.pid
    assert program.stat().st_ino == inode
    assert_ran(recording.where("--pid", pids["alpha"]), "alpha", 200, but_not="beta")
    assert_ran(recording.where("--pid", pids["beta"]), "beta", 200, but_not="alpha")


def test_program_bound_over_another_in_a_private_mount_namespace(profd, program, tmp_path):
    assert_ran(profd.profile(program, 50), "alpha", 50)
    other = shutil.copy(spinner("beta"), tmp_path / "other")
    script = 'mount --bind "$0" "$1" && exec "$1" 50'
    recording = profile_until_named(profd, "beta", *UNSHARED, script, other, program)
    assert_ran(recording, "beta", 50, but_not="alpha")


def test_program_on_overlayfs(profd, program, tmp_path):
    script = """
        mount -t tmpfs none "$1" && cd "$1" && mkdir lower upper work merged &&
        cp "$0" lower &&
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged &&
        exec merged/program 200
    """
    (layers := tmp_path / "layers").mkdir()
    recording = profile_until_named(profd, "alpha", *UNSHARED, script, program, layers)
    assert_ran(recording, "alpha", 200)


def test_program_in_a_memfd(profd):
    script = """if True:
        import os, sys
        fd = os.memfd_create("program")
        os.write(fd, open(sys.argv[1], "rb").read())
        os.execve(fd, ["program", "200"], os.environ)
    """
    command = ("/usr/bin/python3", "-c", script, spinner("alpha"))
    assert_ran(profile_until_named(profd, "alpha", *command), "alpha", 200)


def test_library_at_the_address_of_an_unloaded_one(profd):
    first, second = (spinner(name, "-shared", "-fPIC") for name in ("alpha", "gamma_"))
    recording = profd.profile(workload("plugins.c"), first, "alpha", second, "gamma_")
    assert_ran(recording, "alpha", 150)
    assert_ran(recording, "gamma_", 150)


def test_samples_on_each_side_of_an_exec(profd):
    # Linked at a fixed address, the two functions lie at the same one.
    recording = profd.profile(spinner("alpha", "-no-pie"), 200, spinner("beta", "-no-pie"), 100)
    assert_ran(recording.where("--comm", "alpha"), "alpha", 200, but_not="beta")
    assert_ran(recording.where("--comm", "beta"), "beta", 100, but_not="alpha")


def test_cpp_and_rust_names_are_demangled(profd):
    recording = profd.profile(workload("mangled.cc"))
    full = recording.top("--full-names")
    instances = [f"geometry::Grid<{kind}>::fill({kind}, char const*)" for kind in ("int", "double")]
    assert all(full.get(name, 0) >= 50 for name in instances), full

    short = recording.top()
    assert short["geometry::Grid::fill"] == sum(full[name] for name in instances)
    assert short["parser::lexer::scan"] >= 50
    assert short["parser::tree::build"] >= 50


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_lines_and_inlined_frames_agree_with_addr2line(profd, compiler):
    # binutils 2.40 misses inlined calls in clang's DWARF 5.
    flags = ["-gdwarf-4"] if compiler == "clang" else []
    program = workload("inlined.c", *flags, compiler=compiler)
    recording = profd.profile(program)
    costs = callgrind_self_costs(recording.save("callgrind.out", "--no-compression"))
    address, function, file, line, _ = max(costs, key=lambda cost: cost[-1])

    expected = inline_chain(program, address)
    assert [name for name, _, _ in expected] == ["inner", "middle", "outer"]
    assert (function, file, str(line)) == expected[0]
    assert file == str(SOURCES / "inlined.c")

    inclusive = recording.callgrind(inclusive=True).costs
    assert inclusive["outer"] >= inclusive["middle"] >= inclusive["inner"] >= 100
    lines = recording.top("--by", "line")
    assert f"inlined.c:{line}" in only(name for name in lines if lines[name] >= 100)
