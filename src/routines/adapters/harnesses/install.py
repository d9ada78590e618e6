"""Finding an agent's program, and the files that it needs in order to start."""

import os
import shutil
from pathlib import Path

import msgspec


class Install(msgspec.Struct):
    program: Path
    paths: list[Path]  # What a sandbox must show.
    missing_interpreter: str | None = None


def find_install(executable: str, search_path: str) -> Install | None:
    found = which(executable, search_path)
    if found is None:
        return None
    program = found.resolve()
    install = Install(program, [_package_of(program)])
    if name := _interpreter_of(program):
        if interpreter := which(name, search_path):
            install.paths += [interpreter, interpreter.resolve(), *_libraries_of(interpreter)]
        else:
            install.missing_interpreter = name
    return install


def which(executable: str, search_path: str) -> Path | None:
    # A relative entry would depend on where the daemon happened to start.
    absolute = os.pathsep.join(filter(os.path.isabs, search_path.split(os.pathsep)))
    found = shutil.which(executable, path=absolute)
    return Path(found) if found else None


def _package_of(program: Path) -> Path:
    """npm spreads a package over the outermost `node_modules`; anything else is one file."""
    return next((up for up in reversed(program.parents) if up.name == "node_modules"), program)


def _interpreter_of(program: Path) -> str | None:
    with program.open("rb") as file:
        first_line = file.readline(256)
    words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[0] if words else None


def _libraries_of(interpreter: Path) -> list[Path]:
    prefix = interpreter.resolve().parent.parent
    libraries = prefix / "lib"
    return [libraries] if libraries.is_dir() and not Path.home().is_relative_to(prefix) else []
