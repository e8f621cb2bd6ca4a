"""Each option does its job, and a mistake gets one clear warning."""

import re
import signal
import subprocess

import pytest
from support import paths
from support.profiler import wait_for


@pytest.fixture
def puppet(build):
    return build("programs/puppet.c")


def test_dir_is_created_with_its_parents(profiler, puppet):
    host = profiler.run(puppet, dir="a/b c/d")
    assert profiler.read(host.pid, folder="a/b c/d").comment("trigger") == "exit"


@pytest.mark.parametrize("folder", ["file", "file/below"])
def test_an_unwritable_folder_gets_one_warning_in_a_whole_tree(profiler, puppet, folder):
    (profiler.folder / "file").touch()
    host = profiler.run("bash", "-c", f"{puppet}; {puppet}; echo done", dir=folder, warns=True)
    [warning] = host.errors.splitlines()
    assert warning.startswith(f"heapledger: cannot write profiles to {profiler.folder / folder}")
    assert "Not a directory" in warning
    assert host.output == "done\n"


@pytest.mark.parametrize(
    "value, number",
    [("USR1", signal.SIGUSR1), (" sighup ", signal.SIGHUP), ("RTMIN+3", signal.SIGRTMIN + 3)],
)
def test_signal_chooses_the_signal(profiler, puppet, value, number):
    host = profiler.start(puppet, signal=value)
    host.ask("hold 1 100")
    host.send_signal(number)
    assert profiler.wait(host.pid, "0001").comment("trigger") == "signal"


def test_signal_none_leaves_the_signal_deadly(profiler, puppet):
    host = profiler.start(puppet, signal="none")
    host.ask("hold 1 100")
    host.send_signal(signal.SIGUSR2)
    assert host.wait() == -signal.SIGUSR2


@pytest.mark.parametrize("unwinder", ["fast", "libunwind"])
@pytest.mark.parametrize("options, kept", [({}, 256), ({"depth": 1}, 1), ({"depth": 40}, 40)])
def test_a_cut_stack_keeps_its_innermost_frames(profiler, puppet, unwinder, options, kept):
    host = profiler.start(puppet, unwinder=unwinder, **options)
    host.ask("descend 300")
    host.finish()
    functions = [frame.function for frame in profiler.read(host.pid).stack("hold")]
    assert functions == ["hold"] + ["descend"] * (kept - 1) + ["[truncated]"]


def test_a_stack_of_exactly_the_depth_is_whole(profiler, puppet):
    """Beside descend there are hold, main, two frames of libc and _start."""
    host = profiler.start(puppet, depth=30)
    for command in ["descend 24", "descend 25", "descend 24"]:
        host.ask(command)
    host.finish()
    profile = profiler.read(host.pid)
    assert profile.total(leaf="hold", under="_start") == 2 * 999
    assert profile.total(leaf="hold", under="[truncated]") == 999


def test_children_off_profiles_the_first_process_alone(profiler, puppet, build):
    host = profiler.start(puppet, children="Off")
    assert int(host.ask("fork")) > 0
    assert int(host.ask(f"fork {build('programs/known_sites.c')}")) > 0
    host.finish()
    wait_for(lambda: not profiler.dumpers(), "the dumper's end")
    assert [path.name for path in profiler.files()] == [f"heap.puppet.{host.pid}.final.pb.gz"]


def test_only_picks_programs_by_name(profiler, puppet, build):
    script = f"{puppet}; {build('programs/known_sites.c')}; true"
    profiler.run("bash", "-c", script, only="known_*")
    assert [path.name.split(".")[1] for path in profiler.files()] == ["known_sites"]


def test_past_max_memory_each_lost_block_is_counted(profiler, puppet):
    host = profiler.start(puppet, max_memory="2 MiB")
    assert host.ask("hold 200000 16") == "200000"
    [warning] = host.finish().splitlines()
    assert "the ledger is full" in warning and "HEAPLEDGER_MAX_MEMORY" in warning
    profile = profiler.read(host.pid)
    [comment] = [text for text in profile.comments if text.startswith("lost_records: ")]
    assert "incomplete" in comment
    objects, _, live, _ = profile.figures()
    lost = int(comment.split("incomplete: ")[1].split()[0])
    assert objects >= 200000 and 0 < live < 2**21 / 24
    assert live + lost == objects


@pytest.mark.parametrize(
    "name, value, accepted",
    [
        ("INTERVAL", "soon", "250ms"),
        ("INTERVAL", "-5s", "250ms"),
        ("SIGNAL", "KILL", "USR1"),
        ("DEPTH", "0", "1 to 16384"),
        ("CHILDREN", "maybe", "yes or no"),
        ("MAX_MEMORY", "1,5G", "1.5G"),
        ("UNWINDER", "slow", "fast, libunwind or check"),
        ("INTREVAL", "5s", "did you mean HEAPLEDGER_INTERVAL?"),
        ("COLOUR", "1", "the options are dir, interval"),
    ],
)
def test_a_bad_variable_gets_one_warning_and_the_default(profiler, build, name, value, accepted):
    script = f"{build('programs/known_sites.c')}; true"
    host = profiler.run("bash", "-c", script, env={f"HEAPLEDGER_{name}": value}, warns=True)
    [warning] = host.errors.splitlines()
    assert warning.startswith(f"heapledger: HEAPLEDGER_{name}={value} ")
    assert accepted in warning
    assert len(profiler.files()) == 2


def test_a_bad_value_stays_text_in_its_warning(profiler, puppet):
    errors = profiler.run(puppet, depth="\x1b[2J\nx", warns=True).errors
    assert errors.count("\n") == 1 and "=\\x1b[2J\\x0ax " in errors


def test_quiet_silences_warnings(profiler, puppet):
    assert profiler.run(puppet, depth="x", dir="/dev/null/x", quiet="yes").errors == ""


def test_the_manual_and_the_help_list_every_option():
    text = subprocess.check_output([paths.BUILD / "heapledger", "run", "--help"], text=True)
    names = re.findall(r"(HEAPLEDGER_\w+)=", text)
    manual = (paths.ROOT / "doc/options.md").read_text()
    assert "HEAPLEDGER_MAX_MEMORY" in names
    assert [name for name in names if f"`{name}`" not in manual] == []
