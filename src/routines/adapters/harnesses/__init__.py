"""Agent CLIs, each behind one protocol."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from routines.model.definition import Definition
from routines.model.errors import Problem
from routines.model.run import Usage


class Invocation(msgspec.Struct):
    arguments: list[str]
    env: dict[str, str]
    stdin: str


class Answer(msgspec.Struct):
    """What the agent's own output says, whatever its exit code."""

    report: str
    usage: Usage
    concluded: bool  # False if the output stops before the agent's closing event.
    failure: Problem | None = None


class Harness(Protocol):
    executable: str
    install_command: str
    project_settings: Sequence[str]  # Paths in a checkout that can make the agent run code.

    def refusal(self, definition: Definition) -> Problem | None:
        """Why the definition's restrictions cannot be enforced."""

    def cautions(self, definition: Definition) -> list[str]: ...

    def invocation(
        self, definition: Definition, prompt: str, folders: Sequence[Path]
    ) -> Invocation:
        """`folders` are the working directory, then `allow.dirs`."""

    def read_answer(self, lines: Iterable[bytes], routine_name: str) -> Answer: ...

    def narrate(self, line: bytes) -> list[str]:
        """One line of output, as text for a person."""


def harness_for(agent: str) -> Harness:
    from routines.adapters.harnesses.claude import Claude

    harnesses: dict[str, Harness] = {"claude": Claude()}
    return harnesses[agent]
