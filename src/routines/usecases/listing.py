"""Reading routines and their statistics."""

import time
from pathlib import Path

import msgspec

from routines.adapters.daemon import presence
from routines.adapters.store import runs
from routines.model.definition import Definition
from routines.model.routine import Routine
from routines.usecases.session import Session
from routines.usecases.views import RoutineView, routine_view, upcoming_slots


class RoutineDetail(msgspec.Struct):
    summary: RoutineView
    definition: Definition
    path: Path
    next_slots: list[int]


def list_routines(session: Session) -> list[RoutineView]:
    node, now = session.node, time.time()
    last = runs.last_of_each(node.db, session.caller.tenant, node.device)
    return [routine_view(routine, last.get(routine.id), now) for routine in session.routines()]


def describe(session: Session, name: str) -> RoutineDetail:
    routine, now = session.routine(name), time.time()
    last = runs.by_id(session.node.db, routine.last_run_id or "")
    return RoutineDetail(
        routine_view(routine, last, now),
        routine.definition,
        file_of(session, routine),
        upcoming_slots(routine, now, 3),
    )


def file_of(session: Session, routine: Routine) -> Path:
    return session.node.home.routines / (routine.file or f"{routine.name}.yml")


def why_nothing_fires(session: Session) -> str | None:
    node = session.node
    daemons = presence.live_daemons(node.home)
    if not daemons:
        return "The daemon is not running, so nothing will fire. Start it: routines daemon start"
    if all(daemon.is_wedged(time.time()) for daemon in daemons):
        return "The daemon is wedged, so nothing will fire. Restart it: routines daemon restart"
    if not any(daemon.scheduling for daemon in daemons):
        return "The scheduler is switched off, so nothing will fire. See why: routines status"
    return None
