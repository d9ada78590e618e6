"""Google's Antigravity CLI."""

import json
from typing import Any

import msgspec

from routines.adapters.harnesses.base import Invocation, Task, flags, inert_prompt
from routines.adapters.harnesses.output import Count, Step, classify, decode, gist
from routines.adapters.harnesses.unverified.common import (
    EventReader,
    Unverified,
    extra_folders,
)


class _Tool(msgspec.Struct):
    parameters: Any = ""
    output: Any = ""
    error: Any = None


class _Update(msgspec.Struct):
    step_index: int = 0
    step_type: str = ""
    state: str = ""
    tool_name: str = ""
    tool_info: _Tool | None = None


class _Tokens(msgspec.Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None


class _Result(msgspec.Struct):
    status: str = ""
    response: str = ""
    error: str = ""
    usage: _Tokens = msgspec.field(default_factory=_Tokens)


class _Event(msgspec.Struct):
    conversation_id: str | None = None
    step_update: _Update | None = None
    result: _Result | None = None


_DECODER = msgspec.json.Decoder(_Event)


class AntigravityReader(EventReader):
    def __init__(self) -> None:
        super().__init__()
        self._calls: set[int] = set()

    def feed(self, line: bytes) -> list[Step]:
        event = decode(_DECODER, line) or _Event()
        self.note_session(event.conversation_id)
        if result := event.result:
            self.report, self.concluded = result.response.strip(), True
            self.usage = msgspec.structs.replace(self.usage, **msgspec.structs.asdict(result.usage))
            succeeded = result.status == "SUCCESS"  # It can fail and still exit with 0.
            self.failure = None if succeeded else classify(result.error or result.status)
            # Not from its streamed pieces: joined, they could spell a secret that masking missed.
            return [Step("said", self.report)] if self.report else []
        update = event.step_update or _Update()
        return self._tool_steps(update) if update.step_type == "tool" else []

    def _tool_steps(self, update: _Update) -> list[Step]:
        tool, steps = update.tool_info or _Tool(), []
        if update.step_index not in self._calls:  # A call is reported once or several times.
            self._calls.add(update.step_index)
            steps.append(Step("called", gist(tool.parameters), update.tool_name))
        if update.state == "ERROR" or tool.error:
            steps.append(Step("failed", gist(str(tool.error or ""))))
        elif update.state == "DONE":
            steps.append(Step("returned", gist(tool.output)))
        return steps


class Antigravity(Unverified):
    name = "antigravity"
    executable = "agy"
    install_command = "curl -fsSL https://antigravity.google/cli/install.sh | bash"
    reader = AntigravityReader
    hosts = ("generativelanguage.googleapis.com",)
    project_settings = (".agents",)
    key_variables = ("GEMINI_API_KEY",)  # No `login`: that is in the system's keyring.
    base_url_variable = "GOOGLE_GEMINI_BASE_URL"
    counts_tokens = True

    def invocation(self, task: Task) -> Invocation:
        self.refuse(task, "resume", "mcpServers", "allow.tools", "allow.sites")
        self.refuse_edit_mode(task)
        if task.mode == "plan" and not task.sandboxed:
            raise self.cannot("be kept read-only without the sandbox", "Remove 'sandbox: false'.")
        if task.effort not in (None, "low", "medium", "high"):
            raise self.cannot(f"take the effort '{task.effort}'", "Use low, medium or high.")
        arguments = ["--input-format=stream-json", "--output-format=stream-json"]
        # Its own limit is five minutes; the routine's timeout is the one that counts.
        arguments += ["--dangerously-skip-permissions", "--print-timeout=8760h"]
        arguments += [
            *flags({"--model": task.model, "--effort": task.effort}),
            *extra_folders(task),
        ]
        if "GEMINI_API_KEY" in task.env:
            arguments.append('--settings={"modelProvider":"gemini"}')  # Or it ignores the key.
        message = {"event": "user", "message": {"content": inert_prompt(task.prompt)}}
        return Invocation(arguments=arguments, stdin=json.dumps(message) + "\n")


HARNESS = Antigravity()
