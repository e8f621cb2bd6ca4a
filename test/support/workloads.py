"""The four real workloads, at full length or cut down."""

from support.paths import TESTS

FOLDER = TESTS / "workloads"
NAMES = ["python", "sqlite", "lua", "clang"]
ENVIRONMENT = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}

SOURCES = {
    "python": "parse.py",
    "sqlite": "index.sql",
    "lua": "trees.lua",
    "clang": "templates.cc",
}
CUTS = {
    "python": {"[:100]": "[:4]"},
    "sqlite": {"300000": "10000"},
    "lua": {"(16)": "(10)", "131071": "2047", "(13)": "(8)", "16383": "511"},
    "clang": {},
}


def command(name, source=None):
    source = source or FOLDER / SOURCES[name]
    return {
        "python": ["/usr/bin/python3", str(source)],
        "sqlite": ["sqlite3", ":memory:", f".read {source}"],
        "lua": ["lua5.4", str(source)],
        "clang": ["clang++", "-fsyntax-only", str(source)],
    }[name]


def short_command(name, folder):
    text = (FOLDER / SOURCES[name]).read_text()
    for long, short in CUTS[name].items():
        assert long in text
        text = text.replace(long, short)
    (folder / SOURCES[name]).write_text(text)
    return command(name, folder / SOURCES[name])
