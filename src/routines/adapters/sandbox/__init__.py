"""Isolation for a run."""

from pathlib import Path

import msgspec


class Policy(msgspec.Struct):
    """What a run may see, besides the system's own folders."""

    cwd: Path
    folders: list[Path]  # The working directory and `allow.dirs`.
    writable: bool
    install: list[Path]
    hidden: list[Path]  # Even inside a visible folder.
    protected: list[str]  # Read-only inside each writable folder.
