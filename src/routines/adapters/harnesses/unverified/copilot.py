"""GitHub Copilot CLI."""

import json
import re

import msgspec

from routines.adapters.harnesses.base import Invocation, Task, flags, inert_prompt
from routines.adapters.harnesses.output import TextReader
from routines.adapters.harnesses.unverified.common import Unverified, extra_folders
from routines.model.tools import ToolRule

# The model is shown tools by name, and permitted to use them by kind.
_TOOLS = {
    "Bash": "bash,read_bash,list_bash,stop_bash",
    "Read": "view",
    "Grep": "grep,rg",
    "Glob": "glob",
    "Edit": "edit,apply_patch",
    "Write": "create",
    "WebFetch": "web_fetch",
}
_KINDS = {"Bash": "shell", "Edit": "write", "Write": "write", "WebFetch": "url"}


class Copilot(Unverified):
    name = executable = "copilot"
    install_command = "npm install -g @github/copilot"
    reader = TextReader  # It has JSON output, but not a documented schema for it.
    hosts = (
        "api.github.com",
        "api.githubcopilot.com",
        *(f"api.{plan}.githubcopilot.com" for plan in ("individual", "business", "enterprise")),
    )
    project_settings = (".github/hooks", ".github/copilot", ".github/mcp.json", ".mcp.json")
    key_variables = ("COPILOT_GITHUB_TOKEN",)  # No `login`: that is in the system's keyring.
    transcripts = "session-state/*/events.jsonl"

    def invocation(self, task: Task) -> Invocation:
        self.refuse(task, "resume")
        if "COPILOT_ALLOW_ALL" in task.env:  # It would void the mode, and run the checkout's hooks.
            raise self.cannot("take COPILOT_ALLOW_ALL", "Remove that variable, and set 'mode'.")
        rules = self.permitted(task)
        arguments = ["--silent", "--no-ask-user", "--no-auto-update", "--no-color"]
        arguments += self._permissions(task, rules)
        if rules is not None or task.limited_network:
            arguments.append("--disable-builtin-mcps")  # Their tools run at GitHub.
        if task.limited_network:
            arguments.append("--excluded-tools=web_fetch,web_search")
        arguments += [
            *flags({"--model": task.model, "--effort": task.effort}),
            *extra_folders(task),
        ]
        servers = {
            name: {"tools": ["*"], **msgspec.to_builtins(server)}
            | ({"type": "http"} if server.url else {"type": "local", "args": server.args})
            for name, server in task.servers.items()
        }
        return Invocation(
            arguments=arguments,
            stdin=inert_prompt(task.prompt),
            env={"COPILOT_HOME": str(task.private)},
            files={"mcp-config.json": json.dumps({"mcpServers": servers})},
        )

    def _permissions(self, task: Task, rules: list[ToolRule] | None) -> list[str]:
        if rules is None:
            anywhere = task.mode == "skip" or task.sandboxed
            return ["--allow-all"] if anywhere else ["--allow-all-tools", "--allow-all-urls"]
        kinds = dict.fromkeys(self._kind(rule) for rule in rules)
        if task.tools is None:
            # Not `--available-tools`, which would hide the servers' tools too.
            limit = "--deny-tool=shell,write" if task.mode == "plan" else "--deny-tool=shell"
            return [limit, f"--allow-tool={','.join([*kinds, *task.servers])}"]
        names = dict.fromkeys(_TOOLS[rule.tool] for rule in rules)
        return [f"--available-tools={','.join(names)}", f"--allow-tool={','.join(kinds)}"]

    def _kind(self, rule: ToolRule) -> str:
        if rule.tool in _TOOLS and not rule.scope:
            return _KINDS.get(rule.tool, "read")
        # A comma would start another rule.
        if rule.tool == "Bash" and (prefix := re.fullmatch(r"([^*,]+) \*", rule.scope or "")):
            return f"shell({prefix[1]}:*)"
        fix = f"It takes {', '.join(_TOOLS)} and Bash(PREFIX *)."
        raise self.cannot(f"be held to the tool '{rule}'", fix)


HARNESS = Copilot()
