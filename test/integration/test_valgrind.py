"""On programs that nothing was tuned to, `check` finds as many lost bytes as valgrind."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
from support.command import heapledger
from support.paths import VALGRIND

pytestmark = pytest.mark.long

# None of them starts another process. Many end by calling exit from deep within.
COMMANDS = """
    ls -l /usr
    sort --parallel=1 numbers
    sed s/1/2/ numbers
    grep 12 numbers
    gawk {s+=$1} numbers
    tar cf /dev/null numbers
    gzip -c numbers
    xz -c numbers
    diff numbers numbers
    find . -name numbers
    xmllint items.xml
    sqlite3 :memory: select(1)
    lua5.4 -e x=1
    perl -e 1
    bash -c :
    dash -c :
    git --version
    make --version
    readelf -h /bin/ls
    objdump -d /bin/true
    nm -D /bin/ls
    /usr/bin/python3 -S -c 1
    openssl sha256 numbers
    date
    du .
    tr 1 2
    cut -c1 numbers
    tsort numbers
    ps -p 1
    dpkg --version
""".strip().split("\n")


@pytest.mark.parametrize("words", map(shlex.split, COMMANDS), ids=lambda words: words[0])
def test_lost_bytes_equal_valgrinds(tmp_path, words):
    for program in "valgrind", words[0]:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    (tmp_path / "numbers").write_text("".join(f"{n * 7919 % 1000}\n" for n in range(1000)))
    (tmp_path / "items.xml").write_text("<items><item id='1'>one</item></items>")
    options = {"cwd": tmp_path, "input": "", "errors": "replace"}
    # By default valgrind has glibc and libstdc++ free their own blocks, which no real exit does.
    valgrind = [*VALGRIND, "--run-libc-freeres=no", "--run-cxx-freeres=no"]
    text = subprocess.run([*valgrind, *words], capture_output=True, timeout=300, **options).stderr
    assert "HEAP SUMMARY" in text
    figures = re.findall(r"(?:definitely|indirectly) lost: (\d+)", text.replace(",", ""))
    expected = sum(map(int, figures))

    output = tmp_path / "verdict.json"
    flags = ["--format=json", "-o", output, f"--max-leak={expected}"]
    heapledger("check", *flags, "--", *words, **options)
    assert json.loads(output.read_text())["limits"]["leak"]["value"] == expected
