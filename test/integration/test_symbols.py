"""Frames get their functions, files and lines, or else an honest offset."""

import re
import shutil
import signal
import subprocess

import pytest
from support.paths import TESTS, line_of

SITES = "programs/known_sites.c"


def places(frames):
    return [(frame.function, frame.file, frame.line) for frame in frames]


def expected(source, *functions):
    """Each function's line is marked in the source with the last part of its name."""
    return [
        (name, str(TESTS / source), line_of(source, "line of " + name.split("::")[-1]))
        for name in functions
    ]


def copy_into(folder, program):
    return folder / shutil.copy(program, folder)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", []),
        ("gcc", ["-O0"]),
        ("gcc", ["-flto"]),
        ("gcc", ["-gdwarf-4"]),
        ("gcc", ["-gz"]),
        ("gcc", ["-gsplit-dwarf"]),
        ("gcc", ["-no-pie"]),
        ("gcc", ["-Wl,--build-id=none"]),
        ("clang", []),
        ("clang", ["-gdwarf-4"]),
    ],
)
def test_c_frames_have_files_lines_and_inlined_functions(profiler, build, compiler, flags):
    profile = profiler.profile(build(SITES, *flags, compiler=compiler))
    assert places(profile.stack("kept")[:2]) == expected(SITES, "kept", "main")
    assert places(profile.stack("inner")[:3]) == expected(SITES, "inner", "middle", "outer")
    for site in ["half_freed", "all_freed"]:
        assert places(profile.stack(site)[:1]) == expected(SITES, site)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_frames_are_demangled(profiler, build, compiler):
    source = "programs/known_classes.cc"
    profile = profiler.profile(build(source, "-fsized-deallocation", compiler=compiler))
    names = ["shop::Basket<int>::make", "shop::Basket<int>::fill"]
    frames = profile.select(under=names[0])[0].frames
    assert frames[0].function == "operator new"
    assert places(frames[1:3]) == expected(source, *names)
    assert profile.total(under=names[0]) == 400


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_frames_are_demangled(profiler, build, flags):
    source = "programs/known_crate.rs"
    profile = profiler.profile(build(source, *flags))
    names = ["known_crate::shop::make", "known_crate::shop::fill"]
    frames = profile.select(under=names[0])[0].frames
    assert places(frame for frame in frames if frame.function in names) == expected(source, *names)
    assert profile.total(under=names[0]) == 54321


def test_a_library_opened_later_is_named(profiler, build):
    host = profiler.start(build("programs/puppet.c"))
    host.ask(f"plugin {build.library('programs/plugin.c', 'libplugin.so')}")
    host.finish()
    profile = profiler.read(host.pid)
    frames = profile.stack("plugin_allocate")
    assert places(frames[:1]) == expected("programs/plugin.c", "plugin_allocate")
    assert profile.mappings[frames[0].mapping][0].endswith("/libplugin.so")


def split_debug_file(program, debug):
    debug.parent.mkdir(exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program], check=True)


@pytest.mark.parametrize("place", ["sites.debug", ".debug/sites.debug"])
@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_separate_debug_file_gives_the_same_frames(profiler, build, place, flags):
    program = copy_into(profiler.folder, build(SITES, *flags))
    split_debug_file(program, profiler.folder / place)
    frames = profiler.profile(program).stack("inner")
    assert places(frames[:3]) == expected(SITES, "inner", "middle", "outer")


def test_a_debug_file_is_found_by_build_id(profiler, build):
    """Only libc6-dbg knows this static function."""
    profile = profiler.profile(build(SITES))
    assert profile.stack("kept")[2].function == "__libc_start_call_main"


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_the_debug_file_of_another_build_is_not_used(profiler, build, flags):
    program = copy_into(profiler.folder, build(SITES, *flags))
    split_debug_file(program, profiler.folder / "sites.debug")
    shutil.copy(build(SITES, "-O1"), profiler.folder / "sites.debug")
    leaves = {sample.functions[0] for sample in profiler.profile(program).samples}
    assert all(leaf.startswith("known_sites+0x") for leaf in leaves)


def test_a_frame_with_no_symbol_is_an_offset_that_addr2line_knows(profiler, build):
    original = build(SITES, "-rdynamic")
    program = copy_into(profiler.folder, original)
    subprocess.run(["strip", program], check=True)
    samples = profiler.profile(program).samples
    [kept] = [sample for sample in samples if sample.values["inuse_objects"] == 1000]
    offset = re.fullmatch(r"known_sites\+(0x[0-9a-f]+)", kept.functions[0])[1]
    assert subprocess.check_output(["addr2line", "-fe", original, offset]).startswith(b"kept\n")
    assert kept.functions[1] == "main"


def test_the_first_mapping_is_the_program_with_its_build_id(profiler, build):
    program = build(SITES)
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    assert profiler.profile(program).mappings[1] == (str(program), build_id)


def test_a_profile_reads_the_same_once_the_binary_is_deleted(profiler, build):
    program = copy_into(profiler.folder, build(SITES))
    host = profiler.run(program)
    before = profiler.read(host.pid).samples
    program.unlink()
    assert before and profiler.read(host.pid).samples == before


@pytest.mark.parametrize("replacement", [None, SITES])
def test_a_binary_deleted_or_upgraded_while_it_runs_keeps_its_names(profiler, build, replacement):
    program = copy_into(profiler.folder, build("programs/puppet.c"))
    host = profiler.start(program)
    host.ask("release 0")
    program.unlink()
    if replacement:
        shutil.copy(build(replacement), program)
    host.ask("hold 3 100")
    host.send_signal(signal.SIGUSR2)
    assert profiler.wait(host.pid, "0001").total(leaf="hold") == 300


def test_the_lines_of_a_dropped_function_are_never_shown(profiler, build):
    source = profiler.folder / "dropped.c"
    dropped = "void dropped(volatile int *p) {\n" + "*p += 12345;\n" * 1500 + "}\n"
    source.write_text(dropped + "void *malloc(unsigned long);\nint main() { return !malloc(9); }\n")
    program = build(source, "-O0", "-ffunction-sections", "-Wl,--gc-sections")
    assert profiler.profile(program).stack("main")[0].line in (0, 1504)


@pytest.mark.parametrize("unwinder", ["fast", "libunwind"])
def test_a_caller_found_by_frame_pointer_is_marked_as_guessed(profiler, build, unwinder):
    program = build(SITES, "-O0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")
    frames = profiler.profile(program, unwinder=unwinder).stack("kept")
    assert [frame.function for frame in frames[:3]] == ["kept", "[guessed]", "main"]
