"""What counts as live among several processes, and which figures get error bounds."""

import gzip
import math
import signal

from support.command import as_json, heapledger
from support.handmade import field


def test_only_running_processes_have_anything_live(profiler, build):
    hosts = [profiler.start(build("programs/puppet.c")) for _ in range(3)]
    for host, count in zip(hosts, (1, 20, 300)):
        host.ask(f"hold {count} 1000")
    hosts[0].send_signal(signal.SIGUSR2)
    running = profiler.wait(hosts[0].pid, "0001").path
    hosts[1].finish()
    hosts[2].kill()
    ended = profiler.wait(hosts[2].pid, "final").path

    def held(*arguments):
        report = as_json("report", "--focus=^hold$", *arguments)
        return report["type"], report["totals"]["inuse_space"], report["totals"].get("exit_space")

    assert held(ended) == ("inuse_space", 300000, None)
    assert held(profiler.folder) == held(ended, running, *profiler.files())
    assert held(profiler.folder) == ("inuse_space", 1000, 320000)
    hosts[0].finish()
    assert held(profiler.folder) == ("exit_space", 0, 321000)
    assert "live          0 B in 0 blocks" in heapledger("report", profiler.folder).stdout
    assert as_json("diff", "--focus=^hold$", ended, profiler.folder)["total"] == 21000
    assert as_json("diff", "--focus=^hold$", profiler.folder, ended)["total"] == -21000


def test_leaks_finds_what_ended_processes_lost(profiler, build):
    finals = [profiler.profile(build("programs/leaky.c"), scan=1).path for _ in range(2)]

    def lost(source):
        return [(each["bytes"], each["blocks"]) for each in as_json("leaks", source)["lost"]]

    assert lost(finals[0]) != []
    assert lost(profiler.folder) == [(2 * size, 2 * count) for size, count in lost(finals[0])]


def write_cpu(path, *comments):
    """12 seconds of CPU time, with a period of one second."""
    strings = [b"", b"cpu", b"nanoseconds", *comments]
    kind = field(1, 1) + field(2, 2)
    content = field(1, kind) + field(2, field(2, 12 * 10**9)) + field(11, kind) + field(12, 10**9)
    content += b"".join(field(13, 3 + index) for index in range(len(comments)))
    path.write_bytes(gzip.compress(content + b"".join(field(6, each) for each in strings)))
    return path


def test_only_a_known_way_of_sampling_gives_error_bounds(tmp_path):
    foreign = write_cpu(tmp_path / "foreign.gz")
    own = write_cpu(tmp_path / "own.gz", b"tick: 1000 ms")
    assert f"12.0 s ± {1.96 * math.sqrt(12):.2f} s" in heapledger("report", own).stdout
    assert f"± {1.96 * math.sqrt(24):.2f} s" in heapledger("diff", own, own).stdout
    for command in (["report", foreign], ["report", own, foreign], ["diff", foreign, own]):
        assert "±" not in heapledger(*command).stdout
