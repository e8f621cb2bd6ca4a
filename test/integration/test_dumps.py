"""When profiles are written, for which processes, and under what names."""

import os
import shutil
import signal
import subprocess

import pytest
from support import paths
from support.pprof import Profile
from support.profiler import wait_for


@pytest.fixture
def puppet(build):
    return build("programs/puppet.c")


def test_each_signal_writes_the_heap_of_its_moment(profiler, puppet):
    host = profiler.start(puppet)
    host.ask("hold 100 1000")
    host.send_signal(signal.SIGUSR2)
    first = profiler.wait(host.pid, "0001")
    host.ask("release 30")
    host.send_signal(signal.SIGUSR2)
    second = profiler.wait(host.pid, "0002")
    host.ask("hold 1 8")
    assert host.finish() == ""
    final = profiler.read(host.pid)

    assert first.figures("hold") == (100, 100000, 100, 100000)
    assert second.figures("hold") == (100, 100000, 70, 70000)
    assert final.figures("hold") == (101, 100008, 71, 70008)
    assert [each.comment("trigger") for each in (first, final)] == ["signal", "exit"]
    assert [path.name for path in profiler.files("*")] == [
        f"heap.puppet.{host.pid}.{ordinal}.pb.gz" for ordinal in ["0001", "0002", "final"]
    ]


def test_an_idle_host_is_dumped_at_each_interval(profiler, puppet):
    host = profiler.start(puppet, interval="50ms", keep=0)
    host.ask("hold 5 100")
    profile = profiler.wait(host.pid, f"{len(profiler.files()) + 3:04}")
    assert profile.comment("trigger") == "interval"
    assert profile.total(leaf="hold") == 500


def test_comments_describe_the_process(profiler, puppet):
    profile = profiler.profile(puppet, "one", "two", arguments="all")
    assert f"command: {puppet} one two" in profile.comments
    assert profile.comment("pid") == profile.path.name.split(".")[2]
    assert profile.comment("parent") == str(os.getpid())
    assert profile.comment("allocator") == "glibc"
    assert 500_000 < int(profile.comment("rss")) < 50_000_000
    assert "#lost_records: 0" in profile.comments
    assert profile.comment("unwind_checked") is None


def test_a_forked_child_has_a_profile_of_its_own_allocations(profiler, puppet):
    host = profiler.start(puppet)
    host.ask("hold 10 300")
    child = profiler.read(host.ask("fork"))
    host.finish()
    parent = profiler.read(host.pid)
    assert child.figures() == (7, 7000, 7, 7000)
    assert parent.figures("hold") == (10, 3000, 10, 3000)
    assert f"parent: {host.pid}" in child.comments
    assert child.comment("inherited").startswith(f"{parent.total()} bytes")


def test_an_executed_child_has_a_profile_and_the_fork_before_it_has_none(profiler, puppet, build):
    host = profiler.start(puppet)
    child = host.ask(f"fork {build('programs/known_sites.c')}")
    assert len(profiler.dumpers()) == 1
    host.finish()
    wait_for(lambda: not profiler.dumpers(), "the dumper's end")
    assert profiler.read(child).total(leaf="kept") == 100000
    assert len(profiler.files()) == 2


@pytest.mark.parametrize("size, programs", [(100, []), (2_000_000, ["puppet"])])
def test_a_program_that_executes_another_leaves_a_profile_unless_it_only_launched_it(
    profiler, puppet, build, size, programs
):
    host = profiler.start(puppet)
    host.ask(f"hold 1 {size}")
    host.communicate(f"exec {build('programs/known_sites.c')}\n")
    wait_for(lambda: not profiler.dumpers(), "the dumper's end")
    assert [path.name.split(".")[1] for path in profiler.files()] == ["known_sites", *programs]


def test_children_write_where_the_tree_started(profiler, build):
    (profiler.folder / "elsewhere").mkdir()
    profiler.run("bash", "-c", f"cd elsewhere; {build('programs/known_sites.c')}; true", dir="out")
    assert len(profiler.files("out/heap.known_sites.*")) == 1
    assert profiler.files("elsewhere/*") == []


def test_a_child_can_ask_for_another_folder(profiler, build):
    script = f"HEAPLEDGER_DIR=other {build('programs/known_sites.c')}; true"
    profiler.run("bash", "-c", script)
    assert [path.name.split(".")[1] for path in profiler.files("other/*")] == ["known_sites"]


def test_a_repeated_pid_replaces_no_file(profiler, puppet):
    host = profiler.start(puppet)
    host.ask("hold 1 100")
    taken = [f"{host.pid}.final", f"{host.pid}-2.0001"]
    for stem in taken:
        (profiler.folder / f"heap.puppet.{stem}.pb.gz").write_text(stem)
    host.send_signal(signal.SIGUSR2)
    profiler.wait(f"{host.pid}-3", "0001")
    host.finish()
    assert profiler.read(f"{host.pid}-3").total(leaf="hold") == 100
    for stem in taken:
        assert (profiler.folder / f"heap.puppet.{stem}.pb.gz").read_text() == stem


@pytest.mark.parametrize(
    "name, safe",
    [
        ("../../a b*\n\x1b[31m", "a_b____31m"),
        ("café\udcff", "café_"),
        ("x" * 300, "x" * 96),
        ("", "puppet"),
    ],
)
def test_the_name_is_made_safe_for_a_file(profiler, puppet, name, safe):
    host = profiler.run(name, popen={"executable": puppet})
    [path] = profiler.files("*")
    assert path.name == f"heap.{safe}.{host.pid}.final.pb.gz"
    assert all(comment.isprintable() for comment in Profile(path).comments)


def test_a_script_is_named_after_its_file(profiler):
    script = profiler.folder / "job.sh"
    script.write_text("#!/bin/bash\n")
    script.chmod(0o755)
    host = profiler.run(script)
    assert [path.name for path in profiler.files()] == [f"heap.job.sh.{host.pid}.final.pb.gz"]


def test_a_thread_name_stays_text(profiler, puppet):
    host = profiler.start(puppet)
    host.ask("thread \x1b[2J\t")
    host.finish()
    assert profiler.read(host.pid).total(thread="\\x1b[2J\\x09") == 5000


@pytest.mark.release_only
def test_the_installed_tree_works_wherever_it_is_moved(profiler, build):
    stage = profiler.folder / "stage"
    subprocess.run(["make", "-sC", paths.BUILD, "install", f"DESTDIR={stage}"], check=True)
    [library] = stage.rglob("libheapledger.so")
    shutil.move(library.parent.parent, profiler.folder / "moved")
    (profiler.folder / "link.so").symlink_to("moved/lib/libheapledger.so")
    for preload in ["moved/lib/libheapledger.so", "./link.so"]:
        profile = profiler.profile(build("programs/known_sites.c"), preload=preload)
        assert profile.total(leaf="kept") == 100000
