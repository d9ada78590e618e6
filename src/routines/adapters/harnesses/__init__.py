"""Agent CLIs, each a `Harness` with a `Reader` for its output."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from routines.adapters.harnesses.base import Harness
from routines.adapters.harnesses.output import Reader, TextReader
from routines.model.errors import RoutinesError, did_you_mean

VERIFIED = ("claude", "codex", "gemini", "opencode")
UNVERIFIED = ("cursor", "droid", "kimi", "grok", "antigravity", "copilot")
BUILT_IN = (*VERIFIED, *UNVERIFIED)


@cache
def harness_for(agent: str) -> Harness:
    package = __name__ if agent in VERIFIED else f"{__name__}.unverified"
    harness: Harness = import_module(f"{package}.{agent}").HARNESS
    return harness


def unknown_agent(name: str, known: Sequence[str]) -> RoutinesError:
    fix = did_you_mean(name, known) or f"Use one of: {', '.join(known)}."
    return RoutinesError(f"There is no agent '{name}'.", fix, code="agent_unknown")


def reader_for(harness: str | None) -> Reader:
    return harness_for(harness).reader() if harness in BUILT_IN else TextReader()
