"""Under `check`, what an earlier owner left in a block hides no leak."""

import json

import pytest
from support import paths
from support.command import heapledger

WAYS = "malloc large slack realloc realloc_null memalign posix_memalign".split()


@pytest.fixture(params=["glibc", *paths.ALLOCATORS])
def program(request, build):
    library = paths.ALLOCATORS.get(request.param)
    flags = ["-Wl,--no-as-needed", f"-l:{library}"] if library else []
    return build("programs/stale_pointers.c", *flags)


def verdict(program, word, status):
    return json.loads(
        heapledger("check", "--format=json", "--", program, word, status=status).stdout
    )


@pytest.mark.parametrize("way", WAYS)
def test_old_pointers_in_unwritten_memory_hold_nothing(program, way):
    (process,) = verdict(program, way, 1)["leaks"]
    assert sum(site["bytes"] for site in process["lost"] if site["function"] == "lose") == 100 * 200


def test_content_is_kept_and_huge_blocks_stay_untouched(program):
    result = heapledger("check", "--format=json", "--max-leak=1K", "--", program, "content")
    assert json.loads(result.stdout)["problems"] == []
