"""`check` takes annotations and suppressions as LeakSanitizer does, and is compared with it."""

import json
import os
import re
import subprocess

import pytest
from support import paths
from support.command import command_line

pytestmark = pytest.mark.usefixtures("fixed_addresses")

ANNOTATED = "programs/lsan_annotations.c"
NAMES = "programs/suppression_names.cc"


def lost_under_check(*arguments):
    result = subprocess.run(
        command_line("check", "--format=json", *arguments), capture_output=True, timeout=120
    )
    verdict = json.loads(result.stdout)
    assert verdict["problems"] == []
    return verdict["limits"]["leak"]["value"]


def lost_under_sanitizer(*command, **env):
    result = subprocess.run(
        command, env={**os.environ, **env}, capture_output=True, text=True, timeout=120
    )
    if "LeakSanitizer has encountered a fatal error" in result.stderr:
        pytest.skip("LeakSanitizer cannot trace the program here")
    found = re.search(r"SUMMARY: LeakSanitizer: (\d+) byte", result.stderr)
    assert result.returncode == (23 if found else 0), result.stderr
    return int(found[1]) if found else 0


WAYS = {"none": 1000, "suppress": 1000, "ignore": 1000, "disable": 2000, "regions": 2000, "off": 0}


@pytest.mark.parametrize("way", WAYS)
def test_only_undeclared_blocks_are_lost(build, way):
    assert lost_under_check("--", build(ANNOTATED), way) == WAYS[way]
    assert lost_under_sanitizer(build(ANNOTATED, "-fsanitize=leak"), way) == WAYS[way]


def test_a_stripped_program_that_exports_its_hooks_is_heard(build):
    assert lost_under_check("--", build(ANNOTATED, "-s", "-rdynamic"), "off") == 0


@pytest.mark.parametrize("way", ["ignore", "disable", "regions"])
def test_the_sanitizers_own_runtime_still_gets_the_calls(build, tmp_path, way):
    program = build(ANNOTATED, "-fsanitize=leak")
    env = {"LD_PRELOAD": str(paths.library()), "HEAPLEDGER_ONLY": "nobody"}
    assert lost_under_sanitizer(program, way, HEAPLEDGER_DIR=str(tmp_path), **env) == WAYS[way]


ALL = 4 + 8 + 16 + 32 + 64 + 128 + 256


def lost_with(build, tmp_path, pattern):
    (tmp_path / "file").write_text(f"leak:{pattern}\n")
    return lost_under_check("--suppress", tmp_path / "file", "--", build(NAMES))


@pytest.mark.parametrize(
    "pattern, suppressed",
    [
        ("shop::open_cart(int, char const*)", 4),
        ("shop::open_cart(long", 0),
        ("^long* shop::make_row<long>()$", 8),
        ("__strdup", 16),
        ("calloc", 32),
        ("realloc", 64),
        ("memalign", 128),
        ("operator new(unsigned long)", 256),
        ("malloc", 4 + 8 + 16),
        ("_ZN4shop", 0),
    ],
)
def test_a_pattern_matches_what_it_does_in_the_sanitizer(build, tmp_path, pattern, suppressed):
    assert lost_with(build, tmp_path, pattern) == ALL - suppressed
    sanitized = build(NAMES, "-fsanitize=leak")
    options = f"suppressions={tmp_path / 'file'}:fast_unwind_on_malloc=0"
    assert lost_under_sanitizer(sanitized, LSAN_OPTIONS=options) == ALL - suppressed


@pytest.mark.parametrize("pattern, suppressed", [("^shop::open_cart$", 4), ("^strdup$", 16)])
def test_a_pattern_also_matches_the_name_in_our_reports(build, tmp_path, pattern, suppressed):
    assert lost_with(build, tmp_path, pattern) == ALL - suppressed
