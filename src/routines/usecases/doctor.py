"""Whether routines would run, checked in the environment that a scheduled run gets."""

import time

import msgspec

from routines.adapters.harnesses import harness_for
from routines.engine.launch import find_obstacle
from routines.model.errors import Problem
from routines.model.routine import Routine
from routines.model.timetable import Timetable
from routines.usecases.listing import why_nothing_fires
from routines.usecases.session import Session


class Checkup(msgspec.Struct):
    name: str
    ready: bool
    active: bool
    readiness: Problem | None
    warnings: list[str]


class Diagnosis(msgspec.Struct):
    ok: bool
    results: list[Checkup]
    problems: list[Problem]  # In the settings or the device manifest.
    warnings: list[str]


def diagnose(session: Session, name: str | None) -> Diagnosis:
    node, now = session.node, time.time()
    chosen = [session.routine(name)] if name else session.routines()
    results = []
    for routine in chosen:
        obstacle = find_obstacle(node, routine, now)
        results.append(
            Checkup(routine.name, not obstacle, routine.enabled, obstacle, cautions(routine))
        )
    warnings = []
    if any(routine.next_slot for routine in chosen) and (why := why_nothing_fires(session)):
        warnings.append(why)
    if name is None:
        for orphan in sorted(node.configuration.enabled - {routine.name for routine in chosen}):
            warnings.append(f"'{orphan}' is enabled but has no file: routines disable {orphan}")
    problems = node.configuration.problems
    ok = not problems and all(result.ready for result in results)
    return Diagnosis(ok, results, problems, warnings)


def cautions(routine: Routine) -> list[str]:
    """What is allowed, but is probably not what the user meant."""
    if routine.problem:
        return []
    definition = routine.definition
    recurrence = Timetable(definition, routine.zone).recurrence
    notes = recurrence.cautions() if recurrence and not definition.one_shot else []
    if definition.agent:
        notes += harness_for(definition.agent).cautions(definition)
    if definition.enabled is False and routine.enabled:
        notes.append(f"'enabled: false' in a file stops nothing: routines disable {routine.name}")
    return notes
