"""The figures are those that arithmetic, valgrind and redis give."""

import os
import re
import signal
import subprocess

import pytest
from support import workloads
from support.expected import KNOWN_SITES
from support.paths import TESTS
from support.pprof import pprof
from support.servers import Redis


@pytest.mark.parametrize("unwinder", ["fast", "libunwind", "check"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_known_sites_have_exact_figures(profiler, build, compiler, unwinder):
    program = build("programs/known_sites.c", compiler=compiler)
    profile = profiler.profile(program, unwinder=unwinder)
    assert {site: profile.figures(site) for site in KNOWN_SITES} == KNOWN_SITES
    assert profile.figures() == tuple(map(sum, zip(*KNOWN_SITES.values())))
    assert {sample.functions[-1] for sample in profile.samples} == {"_start"}


@pytest.mark.parametrize("interval", ["0", "10ms"])
@pytest.mark.parametrize("threads", [1, 4])
def test_stacks_that_recur_have_the_figures_that_the_program_counted(profiler, build, threads, interval):
    host = profiler.run(build("programs/recurring_stacks.c"), threads, interval=interval, keep=1)
    counted = [[int(word) for word in line.split()] for line in host.output.splitlines()]
    found = [[0] * 5 for _ in range(64)]
    profile = profiler.read(host.pid)
    for sample in profile.select("allocate"):
        turns = [name == "left" for name in sample.functions if name in ("left", "right")]
        site = 32 * int(sample.labels["half"]) + sum(16 * turn >> at for at, turn in enumerate(turns))
        for column, kind in enumerate([*profile.types[:4], "temp_objects"]):
            found[site][column] += sample.values[kind]
    assert found == counted


def test_a_block_of_over_4_gib_keeps_its_size(profiler, build):
    host = profiler.start(build("programs/puppet.c"))
    size = 2**32 + 12345
    if host.ask(f"hold 1 {size}") == "-1":
        pytest.skip("this machine will not overcommit 4 GiB")
    host.finish()
    assert profiler.read(host.pid).figures("hold") == (1, size, 1, size)


def test_sample_types_are_in_gos_order_with_inuse_space_as_the_default(profiler, build):
    profile = profiler.profile(build("programs/known_sites.c"))
    assert profile.heading.split()[:4] == [
        "alloc_objects/count",
        "alloc_space/bytes",
        "inuse_objects/count",
        "inuse_space/bytes[dflt]",
    ]


def test_the_bytes_label_is_the_size_rounded_down_to_a_power_of_two(profiler, build):
    profile = profiler.profile(build("programs/known_sites.c"))
    classes = {
        sample.labels["bytes"]: sample.values["inuse_space"]
        for sample in profile.select("mixed_sizes")
        if "bytes" in sample.labels
    }
    assert classes == {"1 bytes": 1, "512 bytes": 1023, "1024 bytes": 3071, "2048 bytes": 2048}
    report = pprof("-top", "-unit=B", "-tagfocus=bytes=100kb:", profile.path)
    assert "accounting for 200000B" in report


def test_the_thread_label_names_the_allocating_thread(profiler, build):
    host = profiler.start(build("programs/puppet.c"))
    for command in ["thread w1", "thread w2", "thread w2", "hold 1 40"]:
        host.ask(command)
    host.finish()
    profile = profiler.read(host.pid)
    totals = {name: profile.total(leaf="hold", thread=name) for name in ["w1", "w2", "puppet"]}
    assert totals == {"w1": 5000, "w2": 10000, "puppet": 40}


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["lua", "sqlite", "python"])
def test_totals_are_within_a_fifth_of_a_percent_of_valgrinds(profiler, name):
    command = workloads.short_command(name, profiler.folder)
    reference = subprocess.run(
        ["valgrind", "--undef-value-errors=no", "--run-libc-freeres=no", *command],
        env={**os.environ, **workloads.ENVIRONMENT},
        capture_output=True,
        text=True,
        check=True,
    )
    summary = reference.stderr.replace(",", "")
    usage = re.search(r"usage: (\d+) allocs \d+ frees (\d+) bytes", summary)
    host = profiler.run(*command, env=workloads.ENVIRONMENT)
    assert host.output == reference.stdout == "ok\n"
    assert profiler.read(host.pid).figures()[:2] == pytest.approx(
        (int(usage[1]), int(usage[2])), rel=0.002
    )


def assert_no_mismatch(profiler, command):
    host = profiler.run(
        *command, env=workloads.ENVIRONMENT, unwinder="check", interval=0, patience=1800
    )
    [path] = profiler.files(f"heap.*.{host.pid}.final.pb.gz")
    comments = pprof("-comments", path)
    assert int(re.search(r"unwind_checked: (\d+)", comments)[1]) > 10000
    assert "unwind_mismatches: 0\n" in comments


@pytest.mark.release_only
@pytest.mark.parametrize("name", workloads.NAMES)
def test_check_mode_finds_no_mismatch(profiler, name):
    assert_no_mismatch(profiler, workloads.short_command(name, profiler.folder))


@pytest.mark.long
@pytest.mark.parametrize("name", workloads.NAMES)
def test_check_mode_finds_no_mismatch_at_full_length(profiler, name):
    assert_no_mismatch(profiler, workloads.command(name))


VARIED = {
    "node": ["/usr/bin/node", "-e", "for (let i = 0; i < 3e4; i++) Buffer.alloc(9000 + i % 9)"],
    "java": ["/usr/bin/java", "--list-modules"],
    "rustc": ["/usr/bin/rustc", "-O", "--emit=asm", TESTS / "programs/known_crate.rs"],
    "openssl": ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=test"],
    "git": ["git", "diff", "--no-index", "--exit-code", TESTS / "hazards", TESTS / "hazards"],
    "bash": [
        "bash",
        "-c",
        "f() { (($1 > 0)) && f $(($1 - 1)); }; for i in {1..40}; do f $i; done; :",
    ],
}


@pytest.mark.long
@pytest.mark.parametrize("name", [*VARIED, "perl", "gawk", "ruby", "jq", "xmllint", "g++"])
def test_check_mode_finds_no_mismatch_on_varied_programs(profiler, name):
    command = {**VARIED, **workloads.other_commands(profiler.folder, 3000)}[name]
    profiler.run(*command, unwinder="check", interval=0, patience=1800)
    comments = "".join(pprof("-comments", path) for path in profiler.files())
    assert sum(map(int, re.findall(r"unwind_checked: (\d+)", comments))) > 100
    assert set(re.findall(r"unwind_mismatches: (\d+)", comments)) == {"0"}


@pytest.mark.long
def test_a_hoard_of_blocks_is_counted_exactly(profiler, build):
    profile = profiler.profile(build("workloads/hoard.c"), 20_000_000)
    assert profile.figures("hoard_block") == (20_000_000, 640_000_000) * 2


def test_redis_answers_the_signal_with_its_own_used_memory(profiler):
    redis = Redis(profiler)
    redis.load(100000).communicate()
    used = int(redis.info("used_memory"))
    redis.host.send_signal(signal.SIGUSR2)
    profile = profiler.wait(redis.host.pid, "0001")
    assert used > 30e6
    assert 0.85 * used <= profile.total() <= 1.02 * used
    assert profile.total(under="main") >= 0.99 * profile.total()
    assert profile.comment("allocator") == "jemalloc"
