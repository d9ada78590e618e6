"""Claude Code, headless: how to start it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from routines.adapters.harnesses import Answer, Invocation, claude_output
from routines.model.definition import Definition
from routines.model.errors import Problem

_TOOL_NAMES = {
    name.lower(): name
    for name in (
        *("Bash", "Edit", "Glob", "Grep", "NotebookEdit"),
        *("Read", "WebFetch", "WebSearch", "Write"),
    )
}
# Claude Code has path rules for two tools, and they govern the others.
_PATH_RULE = dict.fromkeys(("Read", "Glob", "Grep"), "Read") | dict.fromkeys(
    ("Edit", "Write", "NotebookEdit"), "Edit"
)
_PLAN_TOOLS = ("Read", "Grep", "Glob")
_READ_ONLY_TOOLS = (*_PLAN_TOOLS, "WebFetch", "WebSearch")
_CREDENTIALS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # Or `@path` in a prompt sends that file.
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # No self-update in the middle of a run.
}


class Claude:
    executable = "claude"
    install_command = "npm install -g @anthropic-ai/claude-code"
    project_settings: Sequence[str] = (".claude", ".mcp.json")

    def refusal(self, definition: Definition) -> Problem | None:
        if definition.mode != "plan" or definition.sandboxed:
            return None
        for tool, _ in map(_split_rule, definition.allow.tools or ()):
            if tool not in _READ_ONLY_TOOLS:
                return Problem(
                    "restriction_unenforceable",
                    f"With no sandbox, nothing keeps {tool} read-only in plan mode.",
                    f"routines edit {definition.name} --sandbox",
                )
        return None

    def cautions(self, definition: Definition) -> list[str]:
        if not definition.sandboxed or any(name in definition.env for name in _CREDENTIALS):
            return []
        return [
            "The sandbox hides your Claude login, and the routine has no key. Export one, then: "
            f"routines edit {definition.name} --env ANTHROPIC_API_KEY"
        ]

    def invocation(
        self, definition: Definition, prompt: str, folders: Sequence[Path]
    ) -> Invocation:
        arguments = ["-p", "--output-format", "stream-json", "--verbose"]
        # Or the checkout's hooks and MCP servers start by themselves.
        arguments += ["--setting-sources", "user", "--strict-mcp-config"]
        arguments += _permissions(definition, folders)
        if folders[1:]:
            arguments += ["--add-dir", *map(str, folders[1:])]
        if definition.config.model:
            arguments.append(f"--model={definition.config.model}")
        if definition.effort_level != "auto":
            arguments += ["--effort", definition.effort_level]
        if prompt.lstrip().startswith("/"):
            prompt = f"Task:\n{prompt}"  # Or its first word runs as a CLI command.
        return Invocation(arguments, _ENVIRONMENT, prompt)

    def read_answer(self, lines: Iterable[bytes], routine_name: str) -> Answer:
        return claude_output.read_answer(lines, routine_name)

    def narrate(self, line: bytes) -> list[str]:
        return claude_output.narrate(line)


def _permissions(definition: Definition, folders: Sequence[Path]) -> list[str]:
    listed = definition.allow.tools
    if listed is None and definition.mode == "plan":
        listed = _PLAN_TOOLS  # Claude Code's own plan mode lets shell commands through.
    if listed is not None:
        return _only(listed, folders)
    if definition.mode == "edit":
        return ["--permission-mode", "acceptEdits"]
    if definition.mode == "auto" and not definition.sandboxed:
        return ["--permission-mode", "auto"]  # With no sandbox, its own judge is the only guard.
    return ["--dangerously-skip-permissions"]


def _only(listed: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """`--allowedTools` merely pre-approves; `--tools` and `dontAsk` deny the rest."""
    tools, rules = [], []
    for tool, scope in map(_split_rule, listed):
        tools.append(tool)
        if scope:
            rules.append(_PATH_RULE.get(tool, tool) + scope)
        elif tool in _PATH_RULE:
            rules += [f"{_PATH_RULE[tool]}(/{folder.resolve()}/**)" for folder in folders]
        else:
            rules.append(tool)
    arguments = ["--permission-mode", "dontAsk", "--tools", ",".join(dict.fromkeys(tools))]
    return [*arguments, "--allowedTools", *dict.fromkeys(rules)] if rules else arguments


def _split_rule(rule: str) -> tuple[str, str]:
    """`web_search` is WebSearch with no scope; `Bash(git *)` is Bash with `(git *)`."""
    name, bracket, rest = rule.partition("(")
    return _TOOL_NAMES.get(name.lower().replace("_", ""), name), bracket + rest
