"""The cache of glibc's lines: it spares the reading of DWARF, and never changes an answer."""

import os
import random
import struct
import subprocess

import pytest
from support import paths
from support.pprof import Profile

ENTRY = 256
LIMIT = 4 << 20


@pytest.fixture
def start(tmp_path):
    """Starts /bin/echo with no variables but those given."""

    def start(*prefix, **variables):
        folder = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        folder.mkdir()
        variables |= {"LD_PRELOAD": paths.BUILD / "libheapledger.so", "HEAPLEDGER_DIR": folder}
        command = [*prefix, "env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        return folder, subprocess.Popen([*command, "/bin/echo"], cwd=tmp_path, stdout=subprocess.DEVNULL)

    return start


def lines_of(folder, host):
    assert host.wait(60) == 0
    [path] = folder.glob("*.final.pb.gz")
    return {(f.function, f.file, f.line) for sample in Profile(path).samples for f in sample.frames}


@pytest.fixture
def run(start):
    return lambda *prefix, **variables: lines_of(*start(*prefix, **variables))


@pytest.fixture
def expected(run):
    """What comes from DWARF, as there is no HOME."""
    lines = run()
    if not any(line for _, _, line in lines):
        pytest.skip("glibc's debug file is not installed")
    return lines


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def test_a_second_run_finds_every_line_in_the_cache(run, expected, home):
    assert run(HOME=home, XDG_CACHE_HOME="relative") == expected
    cache = home / ".cache/heapledger/lines"
    assert cache.stat().st_mode & 0o777 == 0o600 and cache.parent.stat().st_mode & 0o777 == 0o700
    # Whatever is read from DWARF is written to the cache.
    os.utime(cache, (0, 0))
    assert run(HOME="/nonexistent", XDG_CACHE_HOME=home / ".cache") == expected
    assert cache.stat().st_mtime == 0


@pytest.mark.parametrize("damage", ["lines", "noise", "cut"])
def test_a_damaged_cache_is_repaired(run, expected, home, damage):
    run(XDG_CACHE_HOME=home)
    cache = home / "heapledger/lines"
    content = bytearray(cache.read_bytes())
    if damage == "lines":
        for at in range(0, len(content), ENTRY):
            struct.pack_into("<I", content, at + 24, 99999)
    elif damage == "noise":
        content = random.Random(1).randbytes(LIMIT)
    else:
        del content[-ENTRY + 40 :]
    cache.write_bytes(content)
    assert run(XDG_CACHE_HOME=home) == expected
    assert cache.stat().st_size <= LIMIT
    os.utime(cache, (0, 0))
    assert run(XDG_CACHE_HOME=home) == expected and cache.stat().st_mtime == 0


def test_dumpers_fill_the_cache_at_once(start, run, expected, home):
    for each in [start(HOME=home) for _ in range(4)]:
        assert lines_of(*each) == expected
    assert run(HOME=home) == expected


@pytest.mark.parametrize("kind", ["symlink", "hard link", "writable", "fifo", "foreign"])
def test_only_a_private_file_is_used(run, expected, home, kind):
    cache, other = home / "heapledger/lines", home / "other"
    cache.parent.mkdir()
    other.touch(0o600)
    if kind == "symlink":
        cache.symlink_to(other)
    elif kind == "hard link":
        os.link(other, cache)
    elif kind == "fifo":
        os.mkfifo(cache)
    elif kind == "writable":
        other.rename(cache).chmod(0o666)
    elif os.geteuid() == 0:
        os.chown(other.rename(cache), 65534, 65534)
    else:
        pytest.skip("only root can give a file away")
    assert run(XDG_CACHE_HOME=home) == expected
    assert cache.stat().st_size == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_nothing_is_made_in_the_home_of_another_user(run, expected, home):
    os.chown(home, 65534, 65534)
    assert run(HOME=home) == expected and not list(home.iterdir())


def test_lines_need_no_room_for_a_cache(run, expected, home):
    assert run("prlimit", f"--fsize={LIMIT - 1}", HOME=home) == expected
    assert run(HOME=home, XDG_CACHE_HOME="/dev/null") == expected
    assert run(HOME=home / "missing") == expected
    assert not list(home.iterdir())
