"""A flag that is given twice adds up, or is refused."""

import shutil

import pytest
from support import paths
from support.command import heapledger

PROFILE = paths.ROOT / "test/data/version-1/heap.pb.gz"
NAMES = ["a", "b", "c", "a,b"]


@pytest.mark.parametrize(
    "flags, count",
    [
        (["--only", "a"], 1),
        (["--only", "a", "--only", "b"], 2),
        (["--only=a, b", "--only=c"], 3),
        (["--only", r"a\,b"], 1),
        (["--only", "a[,.]b", "--only", "b"], 2),
    ],
)
def test_only_adds_up_and_replaces_its_variable(tmp_path, flags, count):
    for name in NAMES:
        shutil.copy("/bin/true", tmp_path / name)
    script = "".join(f"./{name}; " for name in NAMES) + "true"
    heapledger("run", *flags, "--", "sh", "-c", script, cwd=tmp_path, env={"HEAPLEDGER_ONLY": "c"})
    assert len(list(tmp_path.glob("heap.*"))) == count


def test_check_judges_every_program_of_only(build):
    script = f"{build('programs/known_sites.c')}; /bin/true; true"
    flags = ["--only", "known_sites", "--only", "true", "--max-allocs=1"]
    errors = heapledger("check", *flags, "--", "sh", "-c", script, status=1).stderr
    assert "nothing was profiled" not in errors


def test_events_add_up(tmp_path):
    heapledger("run", "--events=heap", "--events=lock", "true", cwd=tmp_path)
    assert sorted(path.name.split(".")[0] for path in tmp_path.iterdir()) == ["heap", "lock"]


def test_roots_add_up():
    text = heapledger("report", "--roots=one", "--roots=two", PROFILE).stdout
    assert "no stack has a function one" in text and "no stack has a function two" in text


@pytest.mark.parametrize(
    "words",
    [
        "run --dir a --dir b true",
        "run --children=0 --children true",
        "check --max-peak 1M --max-peak 1G true",
        "report --by thread --by bytes x",
        "report --output a -o b x",
        "diff --type cpu --type wall x y",
        "leaks --top 1 --top 2 x",
        "explain --format text --format json x",
        "top --count 1 --count 2 x",
        "dump --output a --output b x",
        "symbolize --output a --output b x",
        "serve --listen 0 --listen localhost:0 x",
        "validate --format text --format json x",
    ],
)
def test_a_second_value_is_refused(tmp_path, words):
    flag = words.split()[1].split("=")[0]
    assert f"{flag} is given twice" in heapledger(*words.split(), cwd=tmp_path, status=2).stderr


def test_the_same_value_may_be_given_twice():
    heapledger("report", "--top=1", "--top=1", "--no-wrappers", "--no-wrappers", PROFILE)


def test_a_switch_may_be_given_twice(tmp_path):
    assert heapledger("run", "--quiet", "--quiet", "true", cwd=tmp_path).stderr == ""
