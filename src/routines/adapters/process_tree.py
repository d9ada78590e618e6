"""Ending every process of a run: TERM, then KILL.

A run's processes are those that carry its id in their environment, their descendants, and the
rest of the run's session. A stored pid alone is never enough, so a recycled one is never signalled.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import psutil

from routines.adapters.environment import RUN_ID

KILL_AFTER_SECONDS = 5
# A process that is stuck in the kernel, or is another user's, must not hold its run for ever.
GIVE_UP_AFTER_SECONDS = 15


class ProcessTable:
    """The live processes at one moment, indexed so that one scan serves many runs."""

    def __init__(self) -> None:
        self.by_run: dict[str, list[psutil.Process]] = defaultdict(list)
        self.by_parent: dict[int, list[psutil.Process]] = defaultdict(list)
        self.by_session: dict[int, list[psutil.Process]] = defaultdict(list)
        self.live: set[psutil.Process] = set()
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                self._add(psutil.Process(pid))

    def _add(self, process: psutil.Process) -> None:
        with process.oneshot():
            process.create_time()  # Remembered, for when the process has gone.
            if process.status() == psutil.STATUS_ZOMBIE:
                return
            self.by_parent[process.ppid()].append(process)
        self.live.add(process)
        self.by_session[os.getsid(process.pid)].append(process)
        if run_id := process.environ().get(RUN_ID):
            self.by_run[run_id].append(process)


class Termination:
    """`own_child` says that `leader` is the caller's unreaped child, so its pid is certain."""

    def __init__(self, run_id: str, leader: int | None, *, own_child: bool) -> None:
        self._run_id, self._leader = run_id, leader
        self._known = {psutil.Process(leader)} if own_child else set()
        self._began: float | None = None

    def survivors(self, table: ProcessTable) -> set[psutil.Process]:
        found = _with_descendants(
            (self._known & table.live) | set(table.by_run[self._run_id]), table
        )
        session = table.by_session[self._leader] if self._leader else []
        if found.intersection(session):
            found = _with_descendants(found.union(session), table)
        return found

    def advance(self, table: ProcessTable, now: float) -> bool:
        """Call until it returns True, when nothing is left. `now` is monotonic."""
        self._known = self.survivors(table)
        if self._began is None:
            self._began = now
            # A stopped process acts on TERM only once it is continued.
            _signal_all(self._known, signal.SIGTERM, signal.SIGCONT)
        elif now - self._began >= KILL_AFTER_SECONDS:
            _signal_all(self._known, signal.SIGKILL)
        return not self._known or now - self._began >= GIVE_UP_AFTER_SECONDS


def _with_descendants(roots: set[psutil.Process], table: ProcessTable) -> set[psutil.Process]:
    found, unvisited = set(roots), list(roots)
    while unvisited:
        children = set(table.by_parent[unvisited.pop().pid]) - found
        found |= children
        unvisited += children
    return found


def _signal_all(processes: Iterable[psutil.Process], *signals: int) -> None:
    # Parents first: one whose child died before its own TERM came would go on to its next step.
    for process in sorted(processes, key=lambda process: (process.create_time(), process.pid)):
        with suppress(psutil.Error):
            for number in signals:
                process.send_signal(number)  # psutil first checks the process's birth time.
