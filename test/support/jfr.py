"""Reads a Flight Recorder file under the assumptions of async-profiler, which Debian lacks: the JDK's
types have the JDK's fields, and the next record starts right after those."""

import io
import struct
from collections import defaultdict

# How many numbers each has, and which of them is its stack.
EVENTS = {
    "jdk.ExecutionSample": (4, 2),
    "jdk.JavaMonitorEnter": (7, 3),
    "jdk.ObjectAllocationSample": (5, 2),
}

# n is a number, and s a string.
CONSTANTS = {
    "java.lang.Class": "nnnn",
    "java.lang.Thread": "snsn",
    "jdk.types.FrameType": "s",
    "jdk.types.Method": "nnnnn",
    "jdk.types.Symbol": "s",
    "jdk.types.ThreadState": "s",
}


class Stream(io.BytesIO):
    def number(self):
        value = 0
        for shift in range(0, 56, 7):
            [byte] = self.read(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        return value | self.read(1)[0] << 56

    def numbers(self, count):
        return [self.number() for _ in range(count)]

    def string(self):
        assert self.read(1) == b"\3"
        return self.read(self.number()).decode()


def read_type_names(stream):
    stream.numbers(5)
    strings = [stream.string() for _ in range(stream.number())]
    names = {}
    pending = 1
    while pending:
        element = strings[stream.number()]
        words = [strings[index] for index in stream.numbers(2 * stream.number())]
        attributes = dict(zip(words[::2], words[1::2]))
        if element == "class":
            names[int(attributes["id"])] = attributes["name"]
        pending += stream.number() - 1
    return names


def read_constant(stream, name):
    if name == "jdk.types.StackTrace":
        _, depth = stream.numbers(2)
        return stream.numbers(4 * depth)[::4]
    return [stream.number() if kind == "n" else stream.string() for kind in CONSTANTS[name]]


def read_by_position(path):
    """For each of EVENTS, its stacks as lists of functions."""
    stream = Stream(path.read_bytes())
    end, constants, metadata = struct.unpack(">8x3Q", stream.read(32))
    stream.seek(metadata)
    names = read_type_names(stream)
    stream.seek(constants)
    pools = defaultdict(dict)
    for _ in range(stream.numbers(7)[-1]):
        name = names[stream.number()]
        for _ in range(stream.number()):
            key = stream.number()
            pools[name][key] = read_constant(stream, name)
    symbols = pools["jdk.types.Symbol"]
    assert all(fields[1] in symbols for fields in pools["java.lang.Class"].values())

    found = defaultdict(list)
    stream.seek(68)
    while (start := stream.tell()) < end:
        size, kind = stream.numbers(2)
        assert 0 < size <= end - start
        if names.get(kind) not in EVENTS:
            stream.seek(start + size)
            continue
        count, stack = EVENTS[names[kind]]
        methods = pools["jdk.types.StackTrace"][stream.numbers(count)[stack]]
        found[names[kind]].append([symbols[pools["jdk.types.Method"][key][1]][0] for key in methods])
    return found
