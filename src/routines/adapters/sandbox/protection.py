"""Finding the files in a writable folder that would run outside the sandbox later."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from routines.adapters import git
from routines.model.errors import RoutinesError

Protected = dict[Path, str | None]

CHECKOUT_DEPTH = 3
MOST_CHECKOUTS = 40
MOST_FOLDERS_SEARCHED = 20_000

# `commondir` would send git to another folder for its config and hooks; "." is this one.
_IN_A_GIT_FOLDER: dict[str, str | None] = {"config.worktree": "", "commondir": ".\n"}
_IN_A_REPOSITORY = _IN_A_GIT_FOLDER | {"config": "", "hooks": None, "modules": None}


def protected_in(
    folder: Path, settings: Mapping[str, str | None], environment: Mapping[str, str]
) -> Protected:
    """`settings` are the names that agents and Routines read from the top of a checkout."""
    protected: Protected = {}
    for place in dict.fromkeys([folder, *_checkouts_under(folder)]):
        protected |= {place / name: content for name, content in settings.items()}
        repository = git.repository_of(place)
        if repository != place / ".git":
            protected[place / ".git"] = None
        if repository:
            protected |= _in_repository(repository)
        if repository or place == folder:
            protected |= _named_by_config(place, git.read_config(place, environment))
    return protected


def _checkouts_under(top: Path) -> Iterator[Path]:
    level, searched, found = [str(top)], 0, 0
    for _ in range(CHECKOUT_DEPTH):
        level = [inner for folder in level for inner in _subfolders(folder)]
        checkouts = [Path(folder) for folder in level if os.path.lexists(f"{folder}/.git")]
        searched, found = searched + len(level), found + len(checkouts)
        if found > MOST_CHECKOUTS or searched > MOST_FOLDERS_SEARCHED:
            raise RoutinesError(
                f"{top} is too large to be made safe for writing: it has over {MOST_CHECKOUTS} "
                f"checkouts, or over {MOST_FOLDERS_SEARCHED:,} folders near its top.",
                "Name a smaller directory, or use 'mode: plan' or 'allow.readDirs'.",
                code="dir_too_large",
            )
        yield from checkouts


def _subfolders(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [
            entry.path
            for entry in entries
            if entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "node_modules")
        ]
    return []


def _in_repository(repository: Path) -> Protected:
    protected = {repository / name: content for name, content in _IN_A_REPOSITORY.items()}
    for worktree in _subfolders(f"{repository}/worktrees"):
        names = _IN_A_GIT_FOLDER | {"commondir": "../..\n", "gitdir": ""}
        protected |= {Path(worktree, name): content for name, content in names.items()}
    # A hook is often a link to a script in the checkout.
    return protected | _link_targets(repository / "hooks")


def _named_by_config(checkout: Path, config: list[git.ConfigEntry]) -> Protected:
    protected: Protected = {}
    for entry in config:
        protected[entry.file] = ""
        named = Path(os.path.expanduser(entry.value))
        if re.fullmatch(r"include(if\..*)?\.path", entry.key):
            protected[entry.file.parent / named] = ""
        elif entry.key == "core.hookspath":
            hooks = checkout / named
            # Husky's stubs in `.husky/_` call the scripts one folder up.
            protected[hooks.parent if hooks.name == "_" else hooks] = None
            protected |= _link_targets(hooks)
    return {Path(os.path.normpath(path)): content for path, content in protected.items()}


def _link_targets(folder: Path) -> Protected:
    with suppress(OSError), os.scandir(folder) as entries:
        return {Path(os.path.realpath(entry)): None for entry in entries if entry.is_symlink()}
    return {}
