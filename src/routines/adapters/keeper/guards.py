"""Placeholders for paths that a run must not create, and symlinks that it must not change.

A mount needs something to stand on. An empty folder is invisible to git, and the sticky bit marks
it as ours. Removing one would unprotect it in every sandbox, so each run holds a shared lock on
its parent, and the last one to leave clears up.
"""

import fcntl
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from routines.adapters import disk
from routines.adapters.files.text import read_text
from routines.adapters.keeper.messages import Guards
from routines.adapters.keeper.repositories import MAX_CONFIG_BYTES, Repositories, set_aside
from routines.model.errors import FileError

_LOCK_TRIES = 100


def is_placeholder(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_ISVTX)


class GuardedPaths:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._locks: dict[str, int] = {}
        self._repositories = Repositories(guards.writable, guards.repositories)

    def place(self) -> None:
        for checkout in self._guards.excludes:
            self._share(checkout)
            self._exclude(checkout, True)
        for path, content in self._guards.placeholders.items():
            self._share(os.path.dirname(path))
            with suppress(FileExistsError):
                _create(path, content)

    def release(self) -> list[str]:
        """Returns the paths at which it had to undo something that the run did."""
        undone = self._repositories.disarm()
        for path, target in self._guards.links.items():
            with suppress(OSError):
                undone += [path] if _restore_link(path, target) else []
        for parent, descriptor in self._locks.items():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for path, content in self._guards.placeholders.items():
                    if os.path.dirname(path) == parent:
                        _remove(os.path.basename(path), content, descriptor)
                if parent in self._guards.excludes:
                    self._exclude(parent, False)
            os.close(descriptor)
        return undone

    def _exclude(self, checkout: str, hidden: bool) -> None:
        """Or the user's own `git add -A` would commit a placeholder that is a file."""
        names = (os.path.split(path) for path, text in self._guards.placeholders.items() if text)
        patterns = "".join(f"/{name}\n" for parent, name in names if parent == checkout)
        block = f"\n# While a routine runs in {checkout!a}\n{patterns}"
        file = Path(self._guards.excludes[checkout])
        with suppress(OSError, FileError):
            text = read_text(file, MAX_CONFIG_BYTES) if file.exists() else ""
            if file.resolve() == file and (block in text) != hidden:
                disk.replace_file(
                    file, (text + block if hidden else text.replace(block, "")).encode()
                )

    def _share(self, parent: str) -> None:
        if parent in self._locks:
            return
        self._locks[parent] = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
        # Another keeper holds it for a moment. Anything longer is not one, and removes nothing.
        for _ in range(_LOCK_TRIES):
            with suppress(BlockingIOError):
                fcntl.flock(self._locks[parent], fcntl.LOCK_SH | fcntl.LOCK_NB)
                return
            time.sleep(0.002)


def _create(path: str, content: str | None) -> None:
    if content is None:
        os.mkdir(path, 0o777 | stat.S_ISVTX)
        return
    # Whole when it appears, since the user's own git may read it at any moment.
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 | stat.S_ISVTX), "w"
        ) as file:
            file.write(content)
        os.link(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _remove(name: str, content: str | None, parent: int) -> None:
    """Unless the user has put something of their own in it meanwhile."""
    with suppress(OSError):
        status = os.stat(name, dir_fd=parent, follow_symlinks=False)
        if not is_placeholder(status):
            return
        os.chmod(name, stat.S_IMODE(status.st_mode) & ~stat.S_ISVTX, dir_fd=parent)
        if content is None:
            os.rmdir(name, dir_fd=parent)
        elif status.st_size == len(content):
            os.unlink(name, dir_fd=parent)


def _restore_link(path: str, target: str) -> bool:
    if os.path.islink(path) and os.readlink(path) == target:
        return False
    if os.path.lexists(path):
        set_aside(path)
    os.symlink(target, path)
    return True
