"""What the library exports and needs, and which folder may include which."""

import re
import shutil
import subprocess

from support import paths

SHARED = ["base", "ledger", "cpu"]
LIBRARY = [*SHARED, "unwind", "preload"]
COMMAND = [*SHARED, "util", "profile", "symbol", "control", "scan", "resident", "analyze"]
COMMAND += ["timing", "dumper", "report", "source", "http", "top", "cli"]

HOOKS = """malloc calloc realloc free posix_memalign aligned_alloc memalign valloc pvalloc
    free_sized free_aligned_sized _exit _Exit _Fork execl execle execlp execv execve execveat execvp
    execvpe fexecve prctl pthread_setname_np
    __cyg_profile_func_enter __cyg_profile_func_exit heapledger_table_1 mmap mmap64 munmap mremap""".split()


def test_a_folder_includes_only_from_those_below_it_on_its_side():
    sources = list((paths.ROOT / "src").glob("*/*.[ch]"))
    assert len(sources) > 50
    for source in sources:
        side = LIBRARY if source.parent.name in LIBRARY else COMMAND
        allowed = side[: side.index(source.parent.name) + 1]
        included = re.findall(r'#include "(\w+)/', source.read_text())
        assert set(included) <= set(allowed), source


def test_the_library_exports_only_its_hooks():
    table = subprocess.check_output(["nm", "-D", "--defined-only", paths.library()], text=True)
    assert sorted(row.split()[-1] for row in table.splitlines()) == sorted(HOOKS)


def test_the_library_needs_only_glibc():
    dynamic = subprocess.check_output(["readelf", "-d", paths.library()], text=True)
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
    assert needed - {"ld-linux-x86-64.so.2"} == {"libc.so.6"}


def test_the_library_names_no_symbol_that_an_old_glibc_lacks():
    """Or else the loader would refuse to start the program."""
    table = subprocess.check_output(["objdump", "-T", paths.library()], text=True)
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", table)) == 16


def test_configure_names_the_package_that_is_missing(tmp_path):
    # A copy, as configure refuses to work from a source folder that is itself configured.
    for folder in ["build-aux", "src"]:
        shutil.copytree(paths.ROOT / folder, tmp_path / folder)
    result = subprocess.run(
        [shutil.copy(paths.ROOT / "configure", tmp_path), f"PKG_CONFIG_LIBDIR={tmp_path}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0
    assert "apt-get install libunwind-dev libdw-dev libprotobuf-c-dev zlib1g-dev" in result.stderr
