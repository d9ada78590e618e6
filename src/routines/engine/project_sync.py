"""Copying a project's routine into the home, and refreshing that copy."""

from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec

from routines.adapters import disk, git
from routines.adapters.files import projects, routine_files
from routines.adapters.home import abbreviate, resolve
from routines.adapters.store import routines
from routines.engine.discovery import cwd_in
from routines.engine.node import Node
from routines.model.definition import Definition
from routines.model.errors import Problem, RoutinesError
from routines.model.routine import LOCAL_TENANT, Routine
from routines.model.widening import widened_keys


class Copy(msgspec.Struct):
    text: str
    definition: Definition


class Update(msgspec.Struct):
    name: str
    status: Literal["unchanged", "updated", "awaits_enable", "failed"]
    widens: list[str] = []
    problem: Problem | None = None


def copy_of(node: Node, checkout: Path, name: str) -> Copy:
    """The project's text, with where it came from, and its directory made independent of it."""
    from routines.adapters.files.yaml_writer import Value, apply_changes

    path = _source_file(checkout, name)
    text = routine_files.read(path)
    stated = routine_files.parse(text, path, name)
    source = {"kind": "project", "projectPath": abbreviate(checkout)}
    source |= git.provenance(checkout, node.run_environment) | {"digest": _digest(text)}
    changes: dict[tuple[str, ...], Value] = {("source",): None, ("cwd",): cwd_in(checkout, stated)}
    text = apply_changes(text, changes | {("source", key): value for key, value in source.items()})
    return Copy(text, routine_files.parse(text, path, name))


def checkout_of(routine: Routine) -> Path | None:
    source = routine.definition.source
    return Path(resolve(source.project_path)) if source else None


def newer_copy(node: Node, routine: Routine) -> Copy | None:
    """None while the project's file is as it was, so that a local edit stays until then."""
    checkout, source = checkout_of(routine), routine.definition.source
    if not (checkout and source):
        return None
    text = routine_files.read(_source_file(checkout, routine.name))
    return None if _digest(text) == source.digest else copy_of(node, checkout, routine.name)


def refresh(node: Node, only: Path | None = None) -> list[Update]:
    """It never enables or disables, and never lets a routine do more than it could."""
    with disk.locked(node.home.routines_lock):
        return [
            _refresh(node, routine)
            for routine in routines.present(node.db, LOCAL_TENANT, node.device)
            if (checkout := checkout_of(routine)) and not routine.problem
            if only is None or checkout.resolve() == only.resolve()
        ]


def _refresh(node: Node, routine: Routine) -> Update:
    try:
        copy = newer_copy(node, routine)
    except RoutinesError as error:
        return Update(routine.name, "failed", problem=error.problem)
    if copy is None:
        return Update(routine.name, "unchanged")
    if widens := widened_keys(routine.definition, copy.definition):
        return Update(routine.name, "awaits_enable", widens, awaiting_enable(routine.name, widens))
    disk.replace_file(node.home.routines / (routine.file or ""), copy.text.encode())
    return Update(routine.name, "updated")


def awaiting_enable(name: str, widens: list[str]) -> Problem:
    message = f"Its project's version may do more ({', '.join(widens)}), so the old one stays."
    return Problem("sync_widens", message, f"Read the project's file, then: routines enable {name}")


def _source_file(checkout: Path, name: str) -> Path:
    folder = checkout / projects.ROUTINES_FOLDER
    if path := routine_files.yaml_files(folder).get(name):
        return path
    message = f"{folder} has no routine '{name}'."
    raise RoutinesError(message, f"If it should go: routines remove {name}", code="source_missing")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
