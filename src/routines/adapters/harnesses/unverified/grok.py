"""xAI's Grok Build."""

import json

import msgspec

from routines.adapters.harnesses.base import Invocation, LoginPlace, Task, flags, inert_prompt
from routines.adapters.harnesses.claude_output import ClaudeReader
from routines.adapters.harnesses.output import Answer, Ending, from_stderr
from routines.adapters.harnesses.unverified.common import Unverified
from routines.model.run import Usage

_TOOLS = {
    "Bash": "run_terminal_cmd",
    "Read": "read_file",
    "Grep": "grep",
    "Glob": "list_dir",
    "Edit": "search_replace",
    "Write": "write",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
}


class GrokReader(ClaudeReader):
    """It can write Claude Code's format, but there it gives zero for what it does not know."""

    def answer(self, ending: Ending) -> Answer:
        answer = super().answer(ending)
        usage = answer.usage
        if not (usage.input_tokens or usage.output_tokens):
            usage = Usage(model=usage.model, session_id=usage.session_id)
        answer.usage = msgspec.structs.replace(usage, cost_microusd=usage.cost_microusd or None)
        answer.failure = answer.failure or from_stderr(ending)
        return answer


class Grok(Unverified):
    name = executable = "grok"
    install_command = "curl -fsSL https://x.ai/cli/install.sh | bash"
    reader = GrokReader
    hosts = ("api.x.ai", "auth.x.ai", "cli-chat-proxy.grok.com")
    project_settings = (".grok", ".mcp.json")
    key_variables = ("XAI_API_KEY",)
    login = LoginPlace("GROK_HOME", "~/.grok", "auth.json")
    login_command = "grok login"
    transcripts = "sessions/**/*.jsonl"
    counts_tokens = True

    def invocation(self, task: Task) -> Invocation:
        self.refuse(task, "resume")  # A session is more than one file.
        arguments = ["--output-format=streaming-messages-json", "--no-auto-update", "--verbatim"]
        # A call that needs approval cancels the run. With none needed it reaches the other
        # folders too, whereas `--add-dir` takes only trusted ones, whose hooks would run.
        arguments += [f"--prompt-file={task.private}/prompt.md", "--always-approve"]
        arguments += self._restrictions(task)
        arguments += flags({"--model": task.model, "--effort": task.effort})
        if task.limited_network:
            arguments += ["--disable-web-search", "--disallowed-tools=XSearch"]
        servers = "".join(
            f"mcp_servers.{_toml(name)} = {_toml(msgspec.to_builtins(server))}\n"
            for name, server in task.servers.items()
        )
        files = {"prompt.md": inert_prompt(task.prompt), "config.toml": servers}
        return Invocation(arguments=arguments, files=files)

    def _restrictions(self, task: Task) -> list[str]:
        if (rules := self.permitted(task)) is None:
            return []
        tools = ",".join(self.own_names(rule, _TOOLS) for rule in rules)
        # One name that it does not know can void `--tools`, so the worst are denied as well.
        listed = {rule.tool for rule in rules}
        denied = [] if "Bash" in listed else ["Bash"]
        denied += [] if listed & {"Edit", "Write"} else ["Edit", "Write"]
        # `--tools` never removes MCP tools.
        denied += [] if task.servers and task.tools is None else ["MCPTool"]
        return [f"--tools={tools}", *(f"--deny={kind}" for kind in denied)]


def _toml(value: object) -> str:
    """Strings, and lists of them, are as in JSON, but for DEL and surrogate pairs."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


HARNESS = Grok()
