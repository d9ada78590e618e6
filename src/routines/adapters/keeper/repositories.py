"""Disarming the git repositories that a run could write, once it has ended.

No mount can cover a repository that the run itself makes, and a plain `git status` in the
checkout around it would obey its config. Nothing is deleted: what is taken out is kept beside.
"""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from routines.adapters.files.text import read_text
from routines.model.errors import FileError

MOST_FOLDERS = 20_000
MAX_CONFIG_BYTES = 1 << 20

# By section: what init, clone and checkout write, none of which can name a program.
_HARMLESS = {
    "core": r"(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode) = \w+|worktree = [\w./ -]+",
    "remote": r"(url|pushurl|fetch) = (?!.*::)[^\\\"]*"
    r"|(mirror|promisor|partialclonefilter) = [\w:=]+",
    "branch": r"(remote|merge|rebase|vscode-merge-base) = [\w./-]+",
    "submodule": r"url = (?!.*::)[^\\\"]*|active = [\w.]+",
    "user": r"(name|email) = [^\\]*",
    "extensions": r"(objectformat|refstorage) = \w+",
}


class Repositories:
    def __init__(self, folders: Sequence[str], known: Sequence[str]) -> None:
        """The hooks of `known` ones are mounted read-only. So is their config, until the user's
        own git replaces that file.
        """
        self._folders = folders
        self._began = time.time() - 0.02  # File times come from a coarser clock.
        self._configs = {path: set(_settings(_text_of(f"{path}/config"))) for path in known}

    def disarm(self) -> list[str]:
        """Returns the paths that it set aside."""
        moved: list[str] = []
        for repository in self._walk():
            with suppress(OSError):
                moved += self._disarm(repository)
        return moved

    def _walk(self) -> Iterator[str]:
        waiting, seen = deque(self._folders), 0
        while waiting and (seen := seen + 1) <= MOST_FOLDERS:
            with suppress(OSError), os.scandir(folder := waiting.popleft()) as found:
                entries = {entry.name: entry for entry in islice(found, MOST_FOLDERS)}
                if "HEAD" in entries and entries.keys() & {"objects", "commondir"}:
                    yield folder
                    entries.pop("objects", None)
                waiting += (e.path for e in entries.values() if e.is_dir(follow_symlinks=False))

    def _disarm(self, repository: str) -> Iterator[str]:
        config, is_known = f"{repository}/config", repository in self._configs
        if self._changed(config):
            before, settings = (
                self._configs.get(repository, set()),
                list(_settings(_text_of(config))),
            )
            kept = [each for each in settings if each in before or _is_harmless(*each)]
            if kept != settings or os.path.islink(config):
                yield set_aside(config)
                with open(config, "x") as file:
                    file.writelines(f"{header}\n\t{line}\n" for header, line in kept)
        if is_known:
            return
        hooks = f"{repository}/hooks"
        if os.path.islink(hooks):
            scripts = [hooks]
        else:
            names = os.listdir(hooks) if os.path.isdir(hooks) else []
            scripts = [f"{hooks}/{name}" for name in names if not name.endswith(".sample")]
        # Either file brings in config from elsewhere. A linked worktree's points two folders up.
        pointer = f"{repository}/commondir"
        pointers = [] if _text_of(pointer).strip() == "../.." else [pointer]
        extra = [f"{config}.worktree"] if _text_of(f"{config}.worktree") else []
        for path in filter(self._changed, [*scripts, *pointers, *extra]):
            yield set_aside(path)

    def _changed(self, path: str) -> bool:
        return os.path.lexists(path) and os.lstat(path).st_ctime >= self._began


def _text_of(path: str) -> str:
    try:
        return read_text(Path(path), MAX_CONFIG_BYTES)
    except FileError:
        return "unreadable"


def _settings(config: str) -> Iterator[tuple[str, str]]:
    """Each line with its section's header. A line of any other shape passes for a setting."""
    header = ""
    for line in filter(None, map(str.strip, config.split("\n"))):
        if re.fullmatch(r'\[\w+( "[^"\\]*")?\]', line):
            header = line
        elif not line.startswith(("#", ";")):
            yield header, line


def _is_harmless(header: str, line: str) -> bool:
    pattern = _HARMLESS.get(re.split(r"\W", header + "[")[1].lower())
    return bool(pattern and re.fullmatch(pattern, line, re.IGNORECASE))


def set_aside(path: str) -> str:
    os.rename(path, f"{path}.rejected-{time.time_ns()}")
    return path
