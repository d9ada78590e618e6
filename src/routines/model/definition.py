"""A routine as its file states it."""

from typing import Literal

import msgspec

Mode = Literal["plan", "edit", "auto", "skip", "full"]
Effort = Literal["auto", "low", "medium", "high", "xhigh", "max", "fast", "default", "detailed"]

_EFFORT_SYNONYMS = {"fast": "low", "default": "auto", "detailed": "high"}


class Allow(msgspec.Struct, frozen=True, omit_defaults=True):
    dirs: tuple[str, ...] = ()
    tools: tuple[str, ...] | None = None


class AgentConfig(msgspec.Struct, frozen=True, omit_defaults=True):
    model: str | None = None
    reasoning: Effort | None = None


class Definition(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    name: str | None = None
    description: str | None = None

    schedule: str | None = None
    at: str | None = None
    timezone: str | None = None
    run_once: bool = False
    end_at: str | None = None
    catchup: bool = True
    grace: str | None = None

    command: str | None = None
    agent: str | None = None
    prompt: str | None = None
    variables: dict[str, str] = {}
    mode: Mode = "auto"
    effort: Effort = "auto"
    config: AgentConfig = AgentConfig()

    cwd: str | None = None
    env: dict[str, str] = {}
    timeout: str = "10m"
    sandbox: bool | None = None
    allow: Allow = Allow()
    host_strategy: Literal["local"] = "local"

    enabled: bool | None = None  # Never obeyed: a cloned file must not turn itself on.
    created_at: str | None = None
    actor: str | None = None

    @property
    def scheduled(self) -> bool:
        return bool(self.schedule or self.at)

    @property
    def one_shot(self) -> bool:
        return self.run_once or self.at is not None

    @property
    def sandboxed(self) -> bool:
        return self.agent is not None if self.sandbox is None else self.sandbox

    @property
    def effort_level(self) -> str:
        stated = self.config.reasoning or self.effort
        return _EFFORT_SYNONYMS.get(stated, stated)
