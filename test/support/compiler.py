"""Builds test programs, each once."""

import hashlib
import subprocess

from support.paths import ROOT, TESTS

FLAGS = ["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE", "-Wl,-rpath,$ORIGIN"]
FLAGS += [f"-I{ROOT}/include"]


class Compiler:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, source, *flags, compiler=None, name=None):
        """Variants of a program get folders of their own, so that all keep its name."""
        source = TESTS / source
        variant = hashlib.sha1(repr((flags, compiler)).encode()).hexdigest()[:8]
        folder = self.folder if name or not (flags or compiler) else self.folder / variant
        output = folder / (name or source.stem)
        if not output.exists():
            folder.mkdir(exist_ok=True)
            if source.suffix == ".rs":
                command = ["/usr/bin/rustc", "-O", "-g"]
            else:
                command = [compiler or ("g++" if source.suffix == ".cc" else "gcc"), *FLAGS]
                command += ["-std=gnu++17"] if source.suffix == ".cc" else []
            subprocess.run([*command, source, "-o", output, *flags], check=True)
        return output

    def library(self, source, name, *flags):
        """Goes beside the programs that have no flags, where their rpath finds it."""
        return self(source, "-fPIC", "-shared", *flags, name=name)
