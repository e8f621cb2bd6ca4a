"""Assertions stop a checking build, and a release build has none."""

import signal
import subprocess

import pytest
from support import paths

SOURCE = "programs/failed_assertion.c"


def is_checking_build():
    options = subprocess.check_output([paths.BUILD / "config.status", "--config"], text=True)
    return "--enable-checking" in options


def test_only_a_checking_library_can_fail_an_assertion():
    """The linker drops assert_fail from a library in which nothing calls it."""
    symbols = subprocess.check_output(["nm", paths.library()], text=True)
    assert ("assert_fail" in symbols) == is_checking_build()


@pytest.mark.parametrize("checking", [0, 1])
def test_a_failed_assertion_names_itself_and_stops_only_checking_code(build, tmp_path, checking):
    objects = sorted(paths.BUILD.glob("src/common/*/libheapledger_so-*.o"))
    program = build(SOURCE, f"-DCHECKING={checking}", f"-I{paths.ROOT}/src", *objects)
    result = subprocess.run([program], cwd=tmp_path, capture_output=True, text=True)
    if checking:
        place = f"{paths.TESTS / SOURCE}:{paths.line_of(SOURCE, 'ASSERT(')}"
        assert result.stderr == f"heapledger: {place}: assertion failed: ++evaluations == 0\n"
        assert (result.returncode, result.stdout) == (-signal.SIGILL, "")
    else:
        assert (result.returncode, result.stdout, result.stderr) == (0, "0 evaluations\n", "")
