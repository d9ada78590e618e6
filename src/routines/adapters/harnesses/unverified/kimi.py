"""Kimi Code CLI."""

import json
from typing import Any

import msgspec

from routines.adapters.harnesses.base import Invocation, Task
from routines.adapters.harnesses.output import Step, decode, gist
from routines.adapters.harnesses.unverified.common import EventReader, Unverified, extra_folders
from routines.model.tools import ToolRule

_TOOLS = {
    **{name: name for name in ("Bash", "Read", "Grep", "Glob", "Edit", "Write", "WebSearch")},
    "WebFetch": "FetchURL",
}
_WEB = ["WebSearch", "FetchURL", "Agent", "AgentSwarm"]  # A subagent has tools of its own.


class _Function(msgspec.Struct):
    name: str = ""
    arguments: str | None = None


class _Call(msgspec.Struct):
    function: _Function


class _Event(msgspec.Struct):
    role: str = ""
    type: str = ""
    content: Any = None
    tool_calls: list[_Call] | None = None
    session_id: str | None = None


_DECODER = msgspec.json.Decoder(_Event)


class KimiReader(EventReader):
    def feed(self, line: bytes) -> list[Step]:
        event = decode(_DECODER, line) or _Event()
        if event.role == "assistant":
            calls = [call.function for call in event.tool_calls or ()]
            steps = [Step("called", gist(call.arguments or ""), call.name) for call in calls]
            if event.content and isinstance(event.content, str):
                self.report = event.content
                steps.insert(0, Step("said", event.content))
            return steps
        if event.role == "tool":
            return [Step("returned", gist(event.content or ""))]
        if event.type == "session.resume_hint":
            self.concluded = True
            self.note_session(event.session_id)
        return [Step("note", "Retrying")] if event.type == "turn.step.retrying" else []


class Kimi(Unverified):
    name = executable = "kimi"
    install_command = "npm install -g @moonshot-ai/kimi-code"
    reader = KimiReader
    hosts = ("api.moonshot.ai",)
    project_settings = (".kimi-code",)
    # No `login`: its token is of no use without the provider that signing in adds to config.toml.
    key_variables = ("KIMI_MODEL_API_KEY",)
    base_url_variable = "KIMI_MODEL_BASE_URL"
    transcripts = "sessions/*/*/agents/*/wire.jsonl"
    can_deny_all_tools = True

    def invocation(self, task: Task) -> Invocation:
        self.refuse(task, "resume")  # A session is a folder, and a line in an index.
        if not task.model:
            raise self.cannot("use an API key without a model", "Set 'config.model'.")
        # `--prompt` approves every call, so only the agent's own list of tools holds it back.
        agent: dict[str, object] = {"name": "routine", "description": "Runs a routine."}
        if (rules := self.permitted(task)) is not None:
            rules += [ToolRule(f"mcp__{name}") for name in task.servers if task.tools is None]
            agent["tools"] = [self._tool(rule) for rule in rules]
        if task.limited_network:
            agent["disallowedTools"] = _WEB
        header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in agent.items())
        arguments = ["--output-format=stream-json", f"--agent-file={task.private}/routine.md"]
        env = {"KIMI_CODE_HOME": str(task.private), "KIMI_MODEL_NAME": task.model}
        env["KIMI_CODE_TRUST_WORKSPACE"] = "0"  # Or the checkout's MCP servers start.
        return Invocation(
            arguments=[*arguments, *extra_folders(task), f"--prompt={self.prompt_argument(task)}"],
            env=env | ({"KIMI_MODEL_THINKING_EFFORT": task.effort} if task.effort else {}),
            defaults={"KIMI_DISABLE_TELEMETRY": "1"},
            files={
                "routine.md": f"---\n{header}---\n\n${{base_prompt}}\n",
                "mcp.json": msgspec.json.encode({"mcpServers": task.servers}).decode(),
            },
        )

    def _tool(self, rule: ToolRule) -> str:
        if rule.mcp and not rule.scope:
            return f"mcp__{rule.mcp[0]}__{rule.mcp[1] or '*'}"
        return self.own_names(rule, _TOOLS)


HARNESS = Kimi()
