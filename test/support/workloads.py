"""The four real workloads and a shell loop, at full length or cut down."""

import json
from pathlib import Path

from support.paths import TESTS

FOLDER = TESTS / "workloads"
NAMES = ["python", "sqlite", "lua", "clang"]
ENVIRONMENT = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}

SOURCES = {
    "python": "parse.py",
    "sqlite": "index.sql",
    "lua": "trees.lua",
    "clang": "templates.cc",
    "bash": "array.sh",
}
CUTS = {
    "python": {"[:100]": "[:4]"},
    "sqlite": {"300000": "10000"},
    "lua": {"(16)": "(10)", "131071": "2047", "(13)": "(8)", "16383": "511"},
}
# Short enough for callgrind, and long enough that start-up is a small part.
MEDIUM_CUTS = {
    "python": {"[:100]": "[:12]"},
    "sqlite": {"300000": "40000"},
    "lua": {"(16)": "(14)", "131071": "32767", "1, 100": "1, 20", "== 100": "== 20"},
    "clang": {
        "#include <future>\n": "",
        "#include <regex>\n": "",
        'std::async([] { return std::regex_match("abc", std::regex("a.*")); })': "std::ref(table)",
        "match.get()": "match.get().size()",
    },
    "bash": {"100000": "10000"},
}
# What takes the time in templates.cc is its headers, so the short form is another program.
SHORT_CLANG_SOURCE = "#include <map>\nint main() { return std::map<int, int>()[1]; }\n"


def command(name: str, source: Path | None = None) -> list[str]:
    source = source or FOLDER / SOURCES[name]
    return {
        "python": ["/usr/bin/python3", str(source)],
        "sqlite": ["sqlite3", ":memory:", f".read {source}"],
        "lua": ["lua5.4", str(source)],
        "clang": ["clang++", "-fsyntax-only", str(source)],
        "bash": ["bash", str(source)],
    }[name]


def cut_command(name: str, folder: Path, text: str, cuts: dict[str, str]) -> list[str]:
    for long, short in cuts.items():
        assert long in text
        text = text.replace(long, short)
    (folder / SOURCES[name]).write_text(text)
    return command(name, folder / SOURCES[name])


def short_command(name: str, folder: Path) -> list[str]:
    text = SHORT_CLANG_SOURCE if name == "clang" else (FOLDER / SOURCES[name]).read_text()
    return cut_command(name, folder, text, CUTS.get(name, {}))


def medium_command(name: str, folder: Path) -> list[str]:
    return cut_command(name, folder, (FOLDER / SOURCES[name]).read_text(), MEDIUM_CUTS[name])


def other_commands(folder: Path, size: int = 200000) -> dict[str, list[str]]:
    """Allocation-heavy programs that nothing was tuned to. Their input files go in `folder`."""
    records = [
        {"id": n, "name": f"item{n}", "tags": [f"t{n % 97}", f"u{n % 13}"]} for n in range(size)
    ]
    (folder / "items.json").write_text(json.dumps(records))
    items = "".join(
        f'<item id="{n}"><name>item{n}</name><tag>t{n % 97}</tag></item>' for n in range(2 * size)
    )
    (folder / "items.xml").write_text(f"<items>{items}</items>")
    perl = f'my %h; $h{{"key$_"}} = [split /e/, "one three seven $_"] for 1..{3 * size}; print scalar(keys %h)'
    awk = f'BEGIN {{ for (i = 0; i < {5 * size}; i++) {{ split("a b " i, w); h[w[3] w[1]] = toupper(w[2]) i }} print length(h) }}'
    ruby = f'p (1..{2 * size}).map {{ |n| {{id: n, text: "item #{{n}} " * 9}} }}.group_by {{ _1[:text][5, 3] }}.size'
    return {
        "perl": ["perl", "-e", perl],
        "gawk": ["gawk", awk],
        "ruby": ["ruby", "-e", ruby],
        "jq": [
            "jq",
            "group_by(.tags[0]) | map(map(.name) | length) | add",
            str(folder / "items.json"),
        ],
        "xmllint": ["xmllint", "--xpath", 'count(//item[tag="t5"])', str(folder / "items.xml")],
        "g++": ["g++", "-O1", "-S", "-o", "/dev/null", str(FOLDER / SOURCES["clang"])],
    }
