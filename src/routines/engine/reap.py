"""Record how running runs ended, whichever engine started them. This is also adoption."""

import time
from typing import TYPE_CHECKING

from routines.adapters.keeper.journal import JournalReader
from routines.adapters.keeper.messages import Ended
from routines.adapters.store import routines, runs
from routines.engine.node import Node
from routines.engine.settle import note_credential, settle
from routines.model.run import Run

if TYPE_CHECKING:
    from routines.adapters.process_tree import Termination


class Reaper:
    """With `signals` off it only records, so a command that reads can use it."""

    def __init__(self, node: Node, *, signals: bool) -> None:
        self._node, self._signals = node, signals
        self._journals: dict[str, JournalReader] = {}
        self._strays: dict[str, Termination] = {}

    @property
    def ending_strays(self) -> bool:
        return bool(self._strays)

    def reap(self, now: float, own_keeper: str | None = None) -> list[Run]:
        """Returns the runs that it finished."""
        db, home = self._node.db, self._node.home
        keepers = runs.keepers(db)
        self._journals = {
            keeper: self._journals.get(keeper) or JournalReader(home.keepers, keeper)
            for keeper in {*keepers, own_keeper}
            if keeper
        }
        started, finished, lost = [], [], []
        for keeper in keepers:
            journal = self._journals[keeper]
            journal.catch_up()
            if journal.alive and not (journal.started or journal.ended or journal.closed):
                continue
            # Read after the journal, so that every run in it has its row here.
            for run in runs.running_under(db, keeper):
                start, end = journal.started.get(run.id), journal.ended.get(run.id)
                if start and run.deadline and run.started_at:
                    run.deadline += start.at - run.started_at
                    run.pid, run.started_at = start.pid, start.at
                if end:
                    finished.append(self._settle(run, end, now))
                elif not journal.alive or (journal.closed and run.pid is None):
                    lost.append(run)
                elif start:
                    started.append(run)
        finished += [self._settle(run, None, now) for run in self._gone(lost)]
        if started or finished or lost:
            with db.transaction():
                runs.note_processes(db, started + lost)
                finished = [run for run in finished if runs.finish(db, run, was="running")]
                for run in finished:
                    note_credential(db, run)
        for journal in self._journals.values():
            journal.forget()
        return finished

    def _settle(self, run: Run, ended: Ended | None, now: float) -> Run:
        zone = routines.by_id(self._node.db, run.routine_id).zone if run.agent else "UTC"
        return settle(self._node.home, run, ended, now, zone)

    def _gone(self, lost: list[Run]) -> list[Run]:
        """Of the runs that no keeper watches, those with no process left.

        The others are ended first: their output and exit code have nowhere to go, and the
        routine's next run must not overlap them.
        """
        if not lost:
            self._strays = {}
            return []
        from routines.adapters.process_tree import ProcessTable, Termination

        table, now = ProcessTable(), time.monotonic()
        gone, strays = [], {}
        for run in lost:
            ending = self._strays.get(run.id) or Termination(run.id, run.pid, own_child=False)
            if ending.advance(table, now) if self._signals else not ending.survivors(table):
                gone.append(run)
            else:
                strays[run.id] = ending
        self._strays = strays
        return gone
