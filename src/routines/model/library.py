"""Workflows and custom harnesses, and how each is laid under a routine's definition."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from routines.model import tools
from routines.model.definition import DEFAULT_WORKFLOW_AGENT, Definition, Loop, McpServer


class Workflow(msgspec.Struct, frozen=True, rename="camel"):
    """The front matter of a WORKFLOW.md."""

    name: str | None = None
    description: str | None = None
    agent: str = DEFAULT_WORKFLOW_AGENT
    model: str | None = None
    tools: tuple[str, ...] | None = None
    mcp_servers: dict[str, McpServer] = {}
    secrets: tuple[str, ...] = ()
    loop: Loop | None = None


class ProfileHost(msgspec.Struct, frozen=True):
    agent: str
    version: str | None = None


class Profile(msgspec.Struct, frozen=True, rename="camel"):
    """A known agent with an environment of its own (`host`), or any program (`command`)."""

    name: str | None = None
    description: str | None = None
    host: ProfileHost | None = None
    account: str | None = None
    command: tuple[str, ...] = ()
    output: Literal["text", "claude", "codex", "gemini", "opencode"] = "text"
    model: str | None = None
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()  # Where its model is.
    read_dirs: tuple[str, ...] = ()  # What else its program needs in order to start.


def with_workflow(definition: Definition, workflow: Workflow, body: str) -> Definition:
    """The routine's own values win, and of two lists of tools, only what both allow."""
    allowed = tools.intersect(definition.allow.tools, workflow.tools)
    return replace(
        definition,
        workflow=None,
        agent=workflow.agent.lower(),
        prompt="\n\n".join(filter(None, (body.strip(), definition.prompt))),
        config=_with_model(definition, workflow.model),
        allow=replace(definition.allow, tools=allowed),
        mcp_servers=workflow.mcp_servers | definition.mcp_servers,
        secrets=(*workflow.secrets, *definition.secrets),
        loop=definition.loop or workflow.loop,
    )


def with_profile(definition: Definition, profile: Profile) -> Definition:
    allow = definition.allow
    return replace(
        definition,
        version=definition.version or (profile.host.version if profile.host else None),
        account=definition.account or profile.account,
        config=_with_model(definition, profile.model),
        env=profile.env | definition.env,
        secrets=(*profile.secrets, *definition.secrets),
        allow=replace(
            allow,
            sites=None if allow.sites is None else allow.sites + profile.sites,
            read_dirs=allow.read_dirs + profile.read_dirs,
        ),
    )


def _with_model(definition: Definition, model: str | None) -> dict[str, str]:
    return ({"model": model} if model else {}) | definition.config
