"""Turning routines on and off on this device."""

import time
from collections.abc import Sequence

from routines.adapters.files import configuration
from routines.engine.launch import find_obstacle
from routines.model.errors import Problem
from routines.usecases.session import Session


def enable(session: Session, names: Sequence[str]) -> dict[str, Problem | None]:
    """Each routine's obstacle, if it has one; those are left as they were."""
    node, now = session.node, time.time()
    obstacles = {name: find_obstacle(node, session.routine(name), now) for name in names}
    ready = [name for name, obstacle in obstacles.items() if obstacle is None]
    configuration.set_enabled(node.home, node.device, ready, True)
    session.sync()
    return obstacles


def disable(session: Session, names: Sequence[str]) -> None:
    """A run that has started goes on."""
    node = session.node
    known = node.configuration.enabled  # It may list a name whose file is gone.
    listed = [name if name in known else session.routine(name).name for name in names]
    configuration.set_enabled(node.home, node.device, listed, False)
    session.sync()
