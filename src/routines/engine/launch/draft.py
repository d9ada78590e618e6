"""What the steps of planning share."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from routines.adapters.keeper.messages import Launch, Scratch
from routines.engine.node import Node
from routines.model.definition import Definition
from routines.model.errors import Problem, ProblemError
from routines.model.routine import Routine
from routines.model.run import Run

if TYPE_CHECKING:
    from routines.adapters.harnesses.base import Harness
    from routines.adapters.sandbox import Policy
    from routines.model.account import Candidate
    from routines.model.sites import Site

PRIVATE = "private"  # The part of the scratch folder that the run sees.


class NotYetError(ProblemError):
    """The run stays queued, and is planned again at `until`."""

    def __init__(self, problem: Problem, until: float) -> None:
        super().__init__(problem)
        self.until = until


class Plan(msgspec.Struct):
    node: Node
    routine: Routine
    run: Run
    definition: Definition  # With its workflow and its profile laid under it.
    launch: Launch
    now: float
    # The rest is for agents and sandboxed commands.
    folders: list[Path] = []  # The working directory, `allow.dirs`, then `allow.readDirs`.
    private: Path = Path()  # As the run sees it.
    command: list[str] = []  # Before a sandbox or a supervisor is put around it.
    prompt: str | None = None
    installs: list[Path] = []
    sites: "list[Site]" = []  # Always reachable: the model, and MCP servers.
    continuation: list[str] = []
    harness: "Harness | None" = None
    account: "Candidate | None" = None
    policy: "Policy | None" = None

    @property
    def scratch(self) -> Scratch:
        assert self.launch.scratch
        return self.launch.scratch

    def as_started(self, keeper: str) -> Run:
        return msgspec.structs.replace(
            self.run,
            agent=self.definition.agent,
            harness=self.harness and self.harness.output_format,
            account=self.account and self.account.account,
            credential=self.account and self.account.state.id,
            keeper=keeper,
            started_at=self.now,
            deadline=self.now + self.launch.timeout,
        )

    def provide(self, files: dict[str, str], under: str = "") -> None:
        for name, text in files.items():
            self.scratch.files[str(Path(PRIVATE, under, name))] = text
