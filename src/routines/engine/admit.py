"""Move queued runs to running, as far as the concurrency limits allow."""

import msgspec

from routines.adapters.keeper.messages import Launch
from routines.adapters.store import routines, runs
from routines.engine.launch import plan_launch
from routines.engine.node import Node
from routines.model.errors import RoutinesError
from routines.model.run import Run


class Admitted(msgspec.Struct):
    launches: list[Launch] = []  # To start once the transaction has committed, and not before.
    blocked: list[Run] = []


def startable(node: Node, limit: int, only: str | None = None) -> list[Run]:
    """Up to `limit` runs of each kind. `only` is one run's id."""
    limits = node.settings.scheduler
    running_agents, running_commands = runs.count(node.db, "running")
    room = {
        True: limits.max_agent_runs - running_agents,
        False: limits.max_command_runs - running_commands,
    }
    return [
        run
        for agents, free in room.items()
        if free > 0
        for run in runs.startable(node.db, node.device, agents, min(free, limit), only)
    ]


def admit(node: Node, waiting: list[Run], keeper: str, now: float) -> Admitted:
    """Call in the transaction that found `waiting` startable."""
    admitted = Admitted()
    for run in waiting:
        routine = routines.by_id(node.db, run.routine_id)
        try:
            launch = plan_launch(node, routine, run, now)
        except RoutinesError as error:
            problem = error.problem
            blocked = run.end("blocked", now, problem.code, problem.message, problem.repair)
            admitted.blocked += [blocked] if runs.finish(node.db, blocked, was="queued") else []
            continue
        run.agent, run.keeper = routine.definition.agent, keeper
        run.started_at, run.deadline = now, now + launch.timeout
        admitted.launches += [launch] if runs.start(node.db, run) else []
    return admitted
