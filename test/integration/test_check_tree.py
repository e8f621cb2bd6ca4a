"""No verdict of `check` rests on a process, or a block, that it has left out."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import paths
from support.command import heapledger
from support.namespaces import unshare

WAYS = ["execv", "execlp", "fexecve", "posix_spawn", "posix_spawnp", "system", "popen"]


@pytest.fixture
def starter(build):
    return build("programs/starter.c")


@pytest.fixture
def static(build, tmp_path):
    return shutil.copy(build("programs/gated.c", "-static"), tmp_path / "rigid")


def verdict(*arguments, status):
    return json.loads(heapledger("check", "--format=json", *arguments, status=status).stdout)


def unseen(result):
    return [problem.split()[0] for problem in result["problems"] if "ran unseen" in problem]


def test_lost_blocks_of_size_zero_weigh_a_byte_each(starter):
    errors = heapledger("check", "--max-leak=99999", "--", starter, "empty", status=1).stderr
    assert "lose  starter.c" in errors and "in 100,000 blocks" in errors
    result = verdict("--max-leak=100000", "--", starter, "empty", status=0)
    assert (result["empty_blocks"], result["limits"]["leak"]["value"]) == (100000, 0)


@pytest.mark.parametrize("size", [5000, 100000000])
def test_what_a_forked_child_holds_before_an_exec_counts(starter, size):
    command = [starter, "fork", "hold", size, "execv", starter]
    limits = verdict("--max-peak=4k", "--max-allocs=3", "--", *command, status=1)["limits"]
    assert (limits["peak"]["value"], limits["allocs"]["value"]) == (128 + size, 3)


def test_run_keeps_the_profile_of_a_large_child_that_executes(starter, tmp_path):
    command = [starter, "fork", "hold", 100000000, "execv", "/bin/true"]
    assert "95.4 MiB" in heapledger("run", "--", *command, cwd=tmp_path).stderr


@pytest.mark.parametrize("before", [[], ["fork"]])
def test_a_leak_before_an_exec_is_found(starter, before):
    command = [starter, *before, "hold", 77, "lose", "execv", "/bin/true"]
    result = verdict("--", *command, status=1)
    assert (result["limits"]["leak"]["value"], result["problems"]) == (1000, [])


def test_a_programs_own_suppressions_hold_at_an_exec(starter):
    command = [starter, "lose", "execv", "/bin/true"]
    heapledger("check", "--", *command, env={"KNOWN_LEAKS": "leak:^lose$"})


def test_a_program_goes_on_after_an_exec_that_fails(starter):
    result = verdict("--", starter, "lose", "execv", "/etc/passwd", "lose", status=1)
    assert (result["limits"]["leak"]["value"], result["executed"]) == (2000, 0)
    assert result["problems"] == []


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_scripts_and_launchers_pass(starter, tmp_path, shell):
    plain = tmp_path / "no_first_line"
    plain.write_text("true\n")
    plain.chmod(0o755)
    script = f"{starter}; absent 2>&-; x=$(echo a | cat); (cd /; env A=1 nice {plain}); exec {starter}"
    verdict("--", shell, "-c", script, status=0)


@pytest.mark.parametrize("way", WAYS)
def test_a_child_is_named_only_if_it_ran_unseen(starter, static, way):
    verdict("--", starter, way, starter, status=0)
    assert unseen(verdict("--max-peak=1G", "--", starter, way, static, status=1)) == ["rigid"]
    result = verdict("--max-peak=1G", "--", starter, "unload", way, "/bin/true", status=1)
    assert unseen(result) == ["sh" if way in ("system", "popen") else "true"]


def root():
    """The start of a command line that may call chroot."""
    return [] if os.geteuid() == 0 else unshare("--map-root-user")


@pytest.mark.parametrize("way", ["execv", "posix_spawn"])
def test_a_static_program_is_named_after_a_chroot(starter, static, tmp_path, way):
    command = ["--max-peak=1G", "--", *root(), starter, "chroot", tmp_path]
    assert unseen(verdict(*command, way, "/rigid", status=1)) == ["rigid"]
    verdict(*command, "posix_spawn", "/absent", status=0)


def test_a_start_that_check_cannot_be_told_of_does_not_pass(starter, static, tmp_path):
    command = [*unshare("--map-root-user", "--net")[:2], starter, "offline", "chroot", tmp_path]
    problems = verdict("--max-peak=1G", "--", *command, "execv", "/rigid", status=1)["problems"]
    assert problems and all("may have run unseen" in problem for problem in problems)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_a_static_program_is_named_after_a_change_of_user(starter, static):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        public = Path(name)
        public.chmod(0o755)
        for file in static, paths.library(), paths.BUILD / "heapledger":
            shutil.copy(file, public)
        preload = f"LD_PRELOAD={public / paths.library().name}"
        command = ["--max-peak=1G", "--", "env", preload, starter, "setuid", "posix_spawn"]
        assert unseen(verdict(*command, public / "rigid", status=1)) == ["rigid"]
        verdict(*command, "/bin/true", status=0)
        # The shell begins as the other user, and still tells of what it starts.
        result = verdict(*command[:-1], "system", f"{public}/rigid", status=1)
        assert unseen(result) == ["rigid"]


def test_only_decides_whether_an_unseen_program_matters(starter, static):
    command = ["sh", "-c", f"{starter}; {static}"]
    verdict("--only=starter*", "--", *command, status=0)
    assert unseen(verdict("--only=[sr][ti]*", "--", *command, status=1)) == ["rigid"]


def test_a_program_that_could_not_be_started_is_not_missed(starter):
    verdict("--", starter, "posix_spawn", "/absent", "execlp", "absent", status=0)


def test_an_inherited_block_that_is_freed_hides_no_leak(starter):
    verdict("--", starter, "fork", "hold", 77, "attach", status=0)
    command = [starter, "fork", "attach", "release"]
    result = verdict("--max-leak=39999", "--", *command, status=1)
    assert (result["problems"], result["limits"]["leak"]["value"]) == ([], 40000)
    verdict("--max-leak=40000", "--", *command, status=0)


@pytest.mark.parametrize("kind", ["address", "thread"])
@pytest.mark.usefixtures("fixed_addresses")
def test_a_program_with_a_sanitizer_runs_and_is_not_profiled(build, tmp_path, kind):
    program = build("programs/gated.c", f"-fsanitize={kind}")
    options = {"cwd": tmp_path, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    errors = heapledger("run", "--", program, "churn", "fail", status=3, **options).stderr
    assert "is not profiled: it is built with a sanitizer" in errors
    assert "ran unseen" in heapledger("check", "--", program, status=1, **options).stderr
