"""What the dumper inherits from its host, and hosts that a service manager has confined."""

import os
import re
import resource
import signal
import shutil
import socket
import struct
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest
from support import paths, system_calls
from support.command import as_json, heapledger
from support.namespaces import unshare
from support.pprof import Profile
from support.profiler import Profiler, wait_for

NOBODY = 65534
CONTROL_FIND, CONTROL_DONE, CONTROL_FAILED = 9, 1, 2
SERVICE = system_calls.SYSTEM_SERVICE
STRICT = SERVICE - system_calls.PRIVILEGED_OR_RESOURCES


def allowed(*prefix):
    """The start of a command line. Skips the test where that takes rights which it lacks."""
    result = subprocess.run([*prefix, "true"], capture_output=True)
    if result.returncode != 0 or result.stderr:
        pytest.skip(f"this machine forbids {' '.join(prefix)}")
    return prefix


@pytest.fixture
def start_after(start_puppet):
    """Loads the library only once the prefix has done its work."""

    def start(*prefix, **options):
        return start_puppet(*prefix, "env", f"LD_PRELOAD={paths.library()}", preload="", **options)

    return start


@pytest.fixture
def filtered(build):
    def prefix(kind, calls):
        numbers = system_calls.numbers()
        listed = ",".join(numbers[name] for name in sorted(calls) if name in numbers)
        return build("programs/filtered.c"), kind, listed

    return prefix


def dumper_of(host):
    return as_json("status", host.pid)["dumper"]


def read(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text().strip()


def io_priority(pid):
    return subprocess.check_output(["ionice", "-p", str(pid)], text=True)


def test_the_dumper_of_a_real_time_host_is_an_ordinary_process_on_other_cpus(start_after):
    cpus = os.sched_getaffinity(0) & os.sched_getaffinity(1)
    own = min(cpus)
    host = start_after(*allowed("taskset", "-c", str(own), "chrt", "--fifo", "1"))
    dumper = dumper_of(host)
    for thread in os.listdir(f"/proc/{dumper}/task"):
        assert os.sched_getscheduler(int(thread)) == os.SCHED_OTHER
    assert (own in os.sched_getaffinity(dumper)) == (os.sched_getaffinity(1) == {own})
    assert os.sched_getscheduler(host.pid) == os.SCHED_FIFO
    assert host.finish() == ""


def test_the_dumper_gives_up_the_hosts_priorities(start_after):
    dumper = dumper_of(start_after(*allowed("nice", "-n", "-39", "ionice", "-c", "realtime")))
    assert os.getpriority(os.PRIO_PROCESS, dumper) == 0
    assert io_priority(dumper).startswith("none")


def test_the_dumper_gives_up_the_hosts_protection_from_the_oom_killer(start_after):
    assert read(dumper_of(start_after(*allowed("choom", "-n", "-900", "--"))), "oom_score_adj") == "0"


def test_the_dumper_keeps_what_holds_the_host_back(start_after):
    own = min(os.sched_getaffinity(0))
    prefix = f"nice -n 19 ionice -c idle choom -n 1000 -- taskset -c {own} chrt --batch 0"
    dumper = dumper_of(start_after(*prefix.split()))
    assert os.getpriority(os.PRIO_PROCESS, dumper) == 19 and io_priority(dumper) == "idle\n"
    assert os.sched_getaffinity(dumper) == {own} and read(dumper, "oom_score_adj") == "1000"
    assert os.sched_getscheduler(dumper) == os.SCHED_BATCH


def test_the_dumper_resets_what_would_hinder_it(profiler, start_after):
    script = """umask 727; ulimit -Ss 128; ulimit -Sn 12; trap '' CHLD PIPE
        echo 900000000 > /proc/self/timerslack_ns; exec "$@" """
    host = start_after(*allowed("setarch", "-R"), "bash", "-c", script, "-")
    dumper = dumper_of(host)
    status = read(dumper, "status")
    assert "Umask:\t0027" in status
    assert int(re.search(r"SigIgn:\t(\w+)", status)[1], 16) & 0x7FFFFFFF == 0
    assert int(read(dumper, "personality"), 16) == 0
    assert resource.prlimit(dumper, resource.RLIMIT_STACK)[0] == 8 << 20
    assert len(set(resource.prlimit(dumper, resource.RLIMIT_NOFILE))) == 1
    slack = subprocess.run(["cat", f"/proc/{dumper}/timerslack_ns"], capture_output=True)
    assert slack.stdout in (b"50000\n", b"")  # Reading it takes CAP_SYS_NICE.
    assert host.finish() == ""
    assert profiler.read(host.pid).path.stat().st_mode & 0o777 == 0o640


def test_the_dumper_keeps_no_mount_busy_that_the_host_has_left(profiler):
    inner = f"{paths.BUILD}/heapledger status $$ >/dev/null && cd .. && exec 5<&- && umount disk"
    script = f"""mkdir disk && mount -t tmpfs none disk && cd disk && exec 5>file &&
        exec env LD_PRELOAD={paths.library()} bash -c '{inner}'"""
    profiler.run(*unshare("-Urm"), "sh", "-c", script, preload="", dir=profiler.folder)


@pytest.mark.parametrize(
    "kind, calls",
    [("kill", STRICT), ("refuse", STRICT), ("kill", STRICT - {"process_vm_readv"})],
    ids=["kill", "refuse", "kill-without-reading"],
)
def test_a_host_under_a_services_filter_is_profiled(profiler, start_after, filtered, kind, calls):
    options = {"scan": 1, "events": "heap,cpu,wall,lock", "tick": "1ms", "ledger_dir": "ledgers"}
    host = start_after(*filtered(kind, calls), **options)
    dumper = dumper_of(host)
    for command in "hold 100000 16", "release 100000", "hold 3 1000000", "thread other":
        host.ask(command)
    child = host.ask("fork")
    assert Profile(heapledger("dump", host.pid).stdout.strip()).total(leaf="hold") == 3005000
    assert "ptrace is forbidden" in heapledger("dump", "--scan", host.pid, status=2).stderr
    assert dumper_of(host) == dumper
    os.kill(dumper, signal.SIGKILL)
    wait_for(lambda: set(profiler.dumpers()) - {dumper}, "its replacement")
    assert host.finish() == ""
    assert profiler.read(child).total(leaf="hold") == 7000
    final = profiler.read(host.pid)
    assert final.total(leaf="hold") == 3005000
    assert as_json("leaks", final.path)["scanned"]


def test_a_host_under_the_plain_filter_serves_http_and_has_its_priority_reset(
    start_after, filtered, port
):
    host = start_after(*allowed("nice", "-n", "-39"), *filtered("kill", SERVICE), listen=port)
    assert os.getpriority(os.PRIO_PROCESS, dumper_of(host)) == 0
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        assert b"heapledger_" in reply.read()
    assert host.finish() == ""


def test_a_dumper_that_must_stay_real_time_does_no_work(profiler, start_after, filtered):
    host = start_after(*allowed("chrt", "--fifo", "1"), *filtered("kill", STRICT))
    [warning] = host.finish().splitlines()
    assert "real-time" in warning and "sched_setscheduler" in warning
    assert profiler.files() == []


def test_priorities_that_a_filter_does_not_let_go_cost_no_profile(profiler, start_after, filtered):
    prefix = allowed("nice", "-n", "-39", "ionice", "-c", "realtime")
    host = start_after(*prefix, *filtered("kill", STRICT))
    host.ask("hold 3 100")
    assert host.finish() == ""
    assert profiler.read(host.pid).total(leaf="hold") == 300


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be three users")
def test_a_host_that_has_dropped_its_privileges_is_found_without_the_right_to_trace(build):
    """These are the capabilities that Docker gives root."""
    kept = "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service net_raw"
    docker = allowed("setpriv", "--bounding-set=-all,+" + kept.replace(" ", ",+"))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Profiler(Path(folder)) as profiler:
        os.chmod(folder, 0o777)
        command = shutil.copy(paths.BUILD / "heapledger", folder)
        puppet = ["env", f"LD_PRELOAD={paths.library()}", build("programs/puppet.c")]
        host = profiler.start(*docker, *puppet, preload="")
        assert host.ask(f"user {NOBODY}") == "0"
        host.ask("hold 3 100")

        def ask(user, *words):
            become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            line = [*docker, *become, command, *words, str(host.pid)]
            return subprocess.run(line, capture_output=True, text=True)

        maps = subprocess.run([*docker, "cat", f"/proc/{host.pid}/maps"], capture_output=True)
        assert maps.returncode != 0
        for user in 0, NOBODY:
            result = ask(user, "dump")
            assert result.returncode == 0, result.stderr
            assert Profile(result.stdout.strip()).total(leaf="hold") == 300
        refusal = ask(NOBODY - 1, "dump")
        assert refusal.returncode == 2 and "only its owner and root" in refusal.stderr
        assert find_key(host.pid, NOBODY) == CONTROL_DONE
        assert find_key(host.pid, NOBODY - 1) == CONTROL_FAILED
        assert host.finish() == ""
        assert profiler.read(host.pid).total(leaf="hold") == 300


def find_key(pid, user):
    """The outcome of CONTROL_FIND, for a user whom no command has turned away beforehand."""
    name, key = re.search(r"heapledger-host:(\w+):(\w+)", read(pid, "maps")).groups()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        os.seteuid(user)
        try:
            connection.connect(f"\0heapledger-{name}")
        finally:
            os.seteuid(0)
        connection.send(struct.pack("IIQQ", 1, CONTROL_FIND, int(key, 16) % 2**32, 0))
        while not (outcome := connection.recv(4)[0]):
            continue
        return outcome


def test_our_pages_stay_out_of_a_core_dump(start_puppet):
    host = start_puppet(events="heap,cpu")
    host.ask("hold 300000 16")
    dumped = 0
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", read(host.pid, "smaps")):
        if "dd" not in re.search(r"VmFlags:(.*)", mapping)[1].split():
            assert "/memfd:" not in mapping and ".ledger" not in mapping
            dumped += int(re.search(r"Size: +(\d+)", mapping)[1]) << 10
    # The blocks take 32 bytes each, and the libraries' files a few MiB.
    assert dumped < 300000 * 32 + (8 << 20)


def test_a_core_dump_is_hardly_larger_than_without_us(profiler, start_puppet):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if pattern[0] in "|@" or "/" in pattern:
        pytest.skip("core_pattern sends core dumps elsewhere")
    limit = 64 << 20
    if 0 <= resource.getrlimit(resource.RLIMIT_CORE)[1] < limit:
        pytest.skip("the hard limit on core dumps is too low")
    sizes = []
    for preload in "", None:
        host = start_puppet(preload=preload, dir="profiles")
        host.ask("hold 300000 16")
        resource.prlimit(host.pid, resource.RLIMIT_CORE, (limit, limit))
        host.send_signal(signal.SIGABRT)
        host.wait()
        [core] = [path for path in profiler.files("*") if path.is_file()]
        sizes.append(core.stat().st_size)
        core.unlink()
    assert 300000 * 32 < sizes[0] and sizes[1] < sizes[0] + (2 << 20)
