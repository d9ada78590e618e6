"""Gemini CLI: how to start it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from routines.adapters.harnesses.base import (
    Harness,
    Invocation,
    Login,
    LoginPlace,
    Task,
    inert_prompt,
)
from routines.adapters.harnesses.gemini_output import GeminiReader
from routines.model.tools import ToolRule

_TOOLS = {
    "Bash": ["run_shell_command"],
    "Read": ["read_file", "read_many_files", "list_directory"],
    "Grep": ["grep_search"],
    "Glob": ["glob"],
    "Edit": ["replace"],
    "Write": ["write_file"],
    "WebFetch": ["web_fetch"],
    "WebSearch": ["google_web_search"],
}
# Gemini 2.5 takes a budget and Gemini 3 a level, and the API refuses a request with both.
_THINKING = {
    "low": (1024, "LOW"),
    "medium": (8192, "MEDIUM"),
    "high": (16384, "HIGH"),
    "xhigh": (24576, "HIGH"),
    "max": (24576, "HIGH"),
}


class Gemini(Harness):
    name = executable = "gemini"
    install_command = "npm install -g @google/gemini-cli"
    reader = GeminiReader
    hosts = ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com")
    refresh_hosts = ("oauth2.googleapis.com",)
    project_settings = (".gemini",)
    key_variables = ("GEMINI_API_KEY",)
    base_url_variable = "GOOGLE_GEMINI_BASE_URL"
    login = LoginPlace("GEMINI_CLI_HOME", "~", ".gemini/oauth_creds.json")
    login_command = "gemini"
    transcripts = ".gemini/tmp/*/chats/session-*.json*"
    can_resume = True
    seam = (
        r'","delta":true\}\n\{"type":"message","timestamp":"[^"]*","role":"assistant","content":"',
        '","delta":true}\n',
    )

    def invocation(self, task: Task) -> Invocation:
        self.refuse_options(task)
        listed = task.permitted
        arguments = ["-o", "stream-json", "--skip-trust", f"--policy={task.private}/policy.toml"]
        arguments += ["--approval-mode", "yolo" if listed is None else "default"]
        arguments += [f"--include-directories={folder}" for folder in task.folders[1:]]
        arguments += [f"--model={task.model}"] if task.model else []
        arguments += [f"--session-file={task.resume_file}"] if task.resume_file else []
        policy = "".join(
            "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())
            for rule in self._policy(task, listed)
        )
        return Invocation(
            arguments=arguments,
            stdin=inert_prompt(re.sub(r"(?<!\\)@", r"\\@", task.prompt)),  # Or `@path` sends it.
            # Trusting the workspace would start the checkout's own hooks and servers.
            env={"GEMINI_CLI_TRUST_WORKSPACE": ""},
            defaults={"NO_BROWSER": "true", "GEMINI_CLI_NO_RELAUNCH": "true"},
            files={".gemini/settings.json": json.dumps(_settings(task)), "policy.toml": policy},
        )

    def _policy(self, task: Task, listed: list[ToolRule] | None) -> Iterator[dict[str, Any]]:
        # Leaving plan mode is approved by itself, and switches the run to yolo.
        never = ["enter_plan_mode", "exit_plan_mode"]
        # Both of its web tools run at Google.
        never += _TOOLS["WebSearch"] + _TOOLS["WebFetch"] if task.limited_network else []
        yield {"toolName": never, "decision": "deny", "priority": 900}
        if listed is not None:
            yield {"toolName": "*", "decision": "deny", "priority": 100}
            yield from (
                {**self._match(rule), "decision": "allow", "priority": 200} for rule in listed
            )

    def _match(self, rule: ToolRule) -> Mapping[str, object]:
        if rule.mcp:
            return {"mcpName": rule.mcp[0], "toolName": rule.mcp[1] or "*"}
        if rule.tool in _TOOLS and not rule.scope:
            return {"toolName": _TOOLS[rule.tool]}
        if rule.tool == "Bash" and (prefix := re.fullmatch(r"([^*]+) \*", rule.scope or "")):
            return {"toolName": "run_shell_command", "commandPrefix": prefix[1]}
        raise self.cannot(f"be held to the tool '{rule}'", "Only Bash(PREFIX *) can have a scope.")

    def describe_login(self, content: bytes, folder: Path) -> Login:
        login = Login(expires_at=json.loads(content)["expiry_date"] / 1000)
        with suppress(OSError):
            accounts = json.loads((folder / ".gemini" / "google_accounts.json").read_bytes())
            login.email = accounts["active"]
        return login

    def find_session(self, folder: Path, session_id: str) -> Path | None:
        return super().find_session(folder, session_id[:8])  # All that its file names keep.


def _settings(task: Task) -> dict[str, Any]:
    auth = "gemini-api-key" if "GEMINI_API_KEY" in task.env else "oauth-personal"
    overrides = []
    if task.effort:
        budget, level = _THINKING[task.effort]
        families = {
            "chat-base-2.5": {"thinkingBudget": budget},
            "chat-base-3": {"thinkingLevel": level},
        }
        overrides = [
            {
                "match": {"model": family},
                "modelConfig": {"generateContentConfig": {"thinkingConfig": thinking}},
            }
            for family, thinking in families.items()
        ]
    return {
        "security": {"auth": {"selectedType": auth}},
        "privacy": {"usageStatisticsEnabled": False},
        # Fifteen seconds of retries; its own ten take minutes.
        "general": {"maxAttempts": 3, "enableAutoUpdate": False},
        "advanced": {"ignoreLocalEnv": True},  # A checkout's .env must not choose who pays.
        "modelConfigs": {"customOverrides": overrides},
        "mcpServers": {
            name: {
                "trust": True,
                **({"type": "http"} if server.url else {}),
                **msgspec.to_builtins(server),
            }
            for name, server in task.servers.items()
        },
    }


HARNESS = Gemini()
