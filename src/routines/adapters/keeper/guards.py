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

from routines.adapters.keeper.messages import Guards

_LOCK_TRIES = 100


def is_placeholder(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_ISVTX)


class GuardedPaths:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._locks: dict[str, int] = {}

    def place(self) -> None:
        for path, content in self._guards.placeholders.items():
            self._share(os.path.dirname(path))
            with suppress(FileExistsError):
                _create(path, content)

    def release(self) -> None:
        for path, target in self._guards.links.items():
            with suppress(OSError):
                _restore_link(path, target)
        for parent, descriptor in self._locks.items():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for path, content in self._guards.placeholders.items():
                    if os.path.dirname(path) == parent:
                        _remove(os.path.basename(path), content, descriptor)
            os.close(descriptor)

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


def _restore_link(path: str, target: str) -> None:
    if os.path.islink(path) and os.readlink(path) == target:
        return
    if os.path.lexists(path):
        os.rename(path, f"{path}.rejected-{time.time_ns()}")
    os.symlink(target, path)
