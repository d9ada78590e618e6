"""Managing projects, and refreshing the routines that were copied from them."""

import os
from pathlib import Path

import msgspec

from routines.adapters import disk, git
from routines.adapters.files import projects
from routines.adapters.files.yaml_writer import Value, apply_changes
from routines.adapters.home import abbreviate
from routines.engine import project_sync
from routines.model.errors import Problem, RoutinesError, did_you_mean
from routines.model.field_rules import check_name
from routines.model.project import Project
from routines.usecases.session import Session


class ProjectView(msgspec.Struct):
    name: str
    base: str | None  # Where its routines run.
    problem: Problem | None
    stated: Project


def list_projects(session: Session) -> list[ProjectView]:
    return [
        ProjectView(name, None, each, Project(name))
        if isinstance(each, Problem)
        else ProjectView(name, projects.base_of(each), None, each)
        for name, each in projects.load_all(session.node.home).items()
    ]


def add(
    session: Session, name: str, root: Path | None, details: dict[str, str | None], *, replace: bool
) -> ProjectView:
    """`details` are its other keys. With `replace`, those that are not given stay."""
    node = session.node
    path = projects.path_of(node.home, check_name(name))
    if path.exists() and not replace:
        fix = "Add it again with --replace."
        raise RoutinesError(f"A project named '{name}' already exists.", fix, code="exists")
    changes: dict[tuple[str, ...], Value] = {("name",): name}
    if root:
        root = Path(os.path.abspath(root))
        changes[("root",)] = abbreviate(root)
        details["repo"] = details.get("repo") or git.provenance(root, node.run_environment).get(
            "repo"
        )
    changes |= {(key,): value for key, value in details.items() if value}
    intact = isinstance(projects.load_all(node.home).get(name), Project)
    text = apply_changes(path.read_bytes().decode("utf-8-sig") if intact else "", changes)
    project = projects.parse(text, path, name)
    disk.replace_file(path, text.encode())
    return ProjectView(name, projects.base_of(project), None, project)


def remove(session: Session, name: str) -> list[str]:
    """Its checkout is not touched. Returns the routines that are anchored to it."""
    home = session.node.home
    if name not in projects.names(home):
        fix = did_you_mean(name, projects.names(home)) or "routines projects list"
        raise RoutinesError(f"There is no project '{name}'.", fix, code="not_found")
    projects.path_of(home, name).unlink()
    return [routine.name for routine in session.routines() if routine.definition.project == name]


def sync(session: Session, path: Path | None) -> list[project_sync.Update]:
    inside = path and (projects.enclosing(session.node.home, path.resolve()) or path)
    updates = project_sync.refresh(session.node, inside)
    session.sync()
    return updates
