"""The CLIs that are never run here: what each is asked, and how its output is read."""

import json
import tomllib
from pathlib import Path
from typing import Any

import pytest

from routines.adapters.harnesses import UNVERIFIED, harness_for
from routines.adapters.harnesses.base import Invocation, Task
from routines.adapters.harnesses.output import Answer, Ending, Step
from routines.model.definition import McpServer
from routines.model.errors import RoutinesError
from routines.model.run import Usage
from routines.model.tools import parse_rule

PROMPT = "Count the open invoices."
FOLDERS = [Path("/books"), Path("/receipts")]
SERVERS = {
    "ledger": McpServer(command="ledgerd", env={"PIN": 'hush "\x7f🔑'}),
    "bank.eu": McpServer(url="https://bank.example/mcp", headers={"X-Key": "hush"}),
}
WITH_EVENTS = [agent for agent in UNVERIFIED if agent != "copilot"]


def invoke(agent: str, tools: list[str] | None = None, **fields: Any) -> Invocation:
    usual: dict[str, Any] = {"prompt": PROMPT, "mode": "auto", "model": "m1", "sandboxed": True}
    usual |= {"folders": FOLDERS[:1], "private": Path("/private")}
    rules = None if tools is None else [parse_rule(tool) for tool in tools]
    return harness_for(agent).invocation(Task(tools=rules, **(usual | fields)))


def read(
    agent: str, *events: object, exit_code: int = 0, stderr: str = ""
) -> tuple[list[Step], Answer]:
    reader = harness_for(agent).reader()
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in events]
    steps = [step for line in lines for step in reader.feed(line)]
    return steps, reader.answer(Ending(0, exit_code=exit_code, stderr=stderr))


def kimi_agent(**fields: Any) -> dict[str, Any]:
    header = invoke("kimi", **fields).files["routine.md"].split("---\n")[1]
    pairs = (line.split(": ", 1) for line in header.splitlines())
    return {key: json.loads(value) for key, value in pairs}


def permissions(agent: str, **fields: Any) -> str:
    about: tuple[str, ...] = (
        "--mode=",
        "--force",
        "--auto",
        "--skip",
        "--danger",
        "--deny",
        "--allow",
        "--tools",
    )
    about += ("--restrict", "--available", "--always", "--disable", "--disallowed", "--excluded")
    return " ".join(word for word in invoke(agent, **fields).arguments if word.startswith(about))


@pytest.mark.parametrize("agent", UNVERIFIED)
def test_each_says_that_it_is_unverified(agent: str) -> None:
    assert (harness_for(agent).name, harness_for(agent).verified) == (agent, False)


@pytest.mark.parametrize(
    ("agent", "mode", "expected"),
    [
        ("cursor", "plan", "--mode=ask"),
        ("cursor", "auto", "--force"),
        ("cursor", "skip", "--force"),
        ("droid", "plan", "--restrict-tools=Read,LS,Grep,Glob"),
        ("droid", "edit", "--auto=low --restrict-tools=Read,LS,Grep,Glob,Edit,ApplyPatch,Create"),
        ("droid", "auto", "--auto=high"),
        ("droid", "skip", "--skip-permissions-unsafe"),
        (
            "grok",
            "plan",
            "--always-approve --tools=read_file,grep,list_dir"
            " --deny=Bash --deny=Edit --deny=Write --deny=MCPTool",
        ),
        (
            "grok",
            "edit",
            "--always-approve --tools=read_file,grep,list_dir,search_replace,write"
            " --deny=Bash --deny=MCPTool",
        ),
        ("grok", "auto", "--always-approve"),
        ("grok", "skip", "--always-approve"),
        ("antigravity", "auto", "--dangerously-skip-permissions"),
        ("antigravity", "skip", "--dangerously-skip-permissions"),
        ("copilot", "plan", "--deny-tool=shell,write --allow-tool=read --disable-builtin-mcps"),
        ("copilot", "edit", "--deny-tool=shell --allow-tool=read,write --disable-builtin-mcps"),
        ("copilot", "auto", "--allow-all-tools --allow-all-urls"),
        ("copilot", "skip", "--allow-all"),
    ],
)
def test_a_mode_grants_this_and_no_more(agent: str, mode: str, expected: str) -> None:
    assert permissions(agent, mode=mode, sandboxed=False) == expected


def test_the_sandbox_stands_in_for_a_clis_own_limits() -> None:
    assert permissions("antigravity", mode="plan") == "--dangerously-skip-permissions"
    assert permissions("copilot", mode="auto") == "--allow-all"


@pytest.mark.parametrize(
    ("fields", "tools"),
    [
        ({"mode": "plan", "sandboxed": False}, ["Read", "Grep", "Glob"]),
        ({"mode": "edit"}, ["Read", "Grep", "Glob", "Edit", "Write"]),
        ({"mode": "auto"}, None),
        ({"mode": "skip"}, None),
        ({"tools": []}, []),
        ({"tools": ["WebFetch", "mcp__ledger__sum"]}, ["FetchURL", "mcp__ledger__sum"]),
        ({"tools": ["Read"], "servers": SERVERS}, ["Read"]),
        (
            {"mode": "plan", "servers": SERVERS},
            ["Read", "Grep", "Glob", "mcp__ledger__*", "mcp__bank.eu__*"],
        ),
    ],
)
def test_kimi_is_held_by_its_agent_file(fields: dict[str, Any], tools: list[str] | None) -> None:
    assert "--agent-file=/private/routine.md" in invoke("kimi", **fields).arguments
    assert kimi_agent(**fields).get("tools") == tools


@pytest.mark.parametrize(
    ("agent", "tools", "expected"),
    [
        ("droid", ["Bash", "Grep"], "--auto=high --restrict-tools=Execute,Grep"),
        (
            "grok",
            ["Bash"],
            "--always-approve --tools=run_terminal_cmd --deny=Edit --deny=Write --deny=MCPTool",
        ),
        (
            "copilot",
            ["Read", "Bash(git log *)"],
            "--available-tools=view,bash,read_bash,list_bash,stop_bash"
            " --allow-tool=read,shell(git log:*) --disable-builtin-mcps",
        ),
    ],
)
def test_a_tool_list_is_translated(agent: str, tools: list[str], expected: str) -> None:
    assert permissions(agent, tools=tools, servers={} if agent == "droid" else SERVERS) == expected


@pytest.mark.parametrize(
    ("agent", "fields", "cause"),
    [
        (agent, fields, cause)
        for agents, fields, cause in [
            (UNVERIFIED, {"options": {"colour": "red"}}, "config.colour"),
            (UNVERIFIED, {"resume": "s1"}, "resume"),
            (["cursor", "antigravity"], {"mode": "edit"}, "without a shell"),
            (["cursor", "antigravity"], {"tools": []}, "allow.tools"),
            (["cursor", "antigravity"], {"limited_network": True}, "allow.sites"),
            (["cursor", "droid", "antigravity"], {"servers": SERVERS}, "mcpServers"),
            (["droid", "grok", "copilot"], {"tools": []}, "no tools"),
            (["droid", "grok"], {"tools": ["WebSearch"], "limited_network": True}, "no tools"),
            (["droid", "grok", "copilot"], {"tools": ["mcp__ledger"]}, "mcp__ledger"),
            (["droid", "kimi", "grok"], {"tools": ["Bash(git *)"]}, "git"),
            (["droid", "kimi", "grok", "copilot"], {"tools": ["Edit(docs/**)"]}, "docs"),
            (["droid", "kimi", "grok", "copilot"], {"tools": ["Bash"], "mode": "edit"}, "'edit'"),
            (
                ["droid", "kimi", "grok", "copilot"],
                {"tools": ["Write"], "mode": "plan", "sandboxed": False},
                "'plan'",
            ),
            (["cursor", "kimi"], {"prompt": "é" * 50_001}, "100,000 bytes"),
            (["cursor", "kimi"], {"prompt": "a \0"}, "NUL"),
            (["cursor"], {"effort": "low", "model": None}, "effort"),
            (["cursor"], {"effort": "low", "model": "m1[fast=true]"}, "effort"),
            (["droid"], {"mode": "edit", "folders": FOLDERS}, "other directories"),
            (["kimi"], {"model": None}, "without a model"),
            (["antigravity"], {"mode": "plan", "sandboxed": False}, "read-only"),
            (["antigravity"], {"effort": "max"}, "max"),
            (["copilot"], {"tools": ["Bash(ls,write *)"]}, "ls,write"),
            (["copilot"], {"env": {"COPILOT_ALLOW_ALL": "true"}}, "COPILOT_ALLOW_ALL"),
        ]
        for agent in agents
    ],
)
def test_what_cannot_be_honoured_is_refused(agent: str, fields: dict[str, Any], cause: str) -> None:
    with pytest.raises(RoutinesError, match=cause) as raised:
        invoke(agent, **fields)
    assert raised.value.problem.code == "restriction_unenforceable"


def test_model_and_effort_reach_each_cli() -> None:
    started = {agent: invoke(agent, effort="high") for agent in UNVERIFIED}
    assert "--model=m1[effort=high]" in started["cursor"].arguments
    assert {"--model=m1", "--reasoning-effort=high"} <= {*started["droid"].arguments}
    for agent in ("grok", "antigravity", "copilot"):
        assert {"--model=m1", "--effort=high"} <= {*started[agent].arguments}
    env = started["kimi"].env
    assert (env["KIMI_MODEL_NAME"], env["KIMI_MODEL_THINKING_EFFORT"]) == ("m1", "high")


@pytest.mark.parametrize("agent", ["cursor", "kimi", "antigravity", "copilot"])
def test_other_folders_are_added(agent: str) -> None:
    arguments = invoke(agent, folders=FOLDERS).arguments
    assert [word for word in arguments if "add-dir" in word] == ["--add-dir=/receipts"]


def test_a_limited_network_turns_off_the_vendors_web_tools() -> None:
    assert "--disabled-tools=WebSearch,FetchUrl" in permissions("droid", limited_network=True)
    listed = permissions("droid", tools=["Grep", "WebSearch"], limited_network=True)
    assert listed == "--auto=high --restrict-tools=Grep"
    assert "--disable-web-search" in permissions("grok", limited_network=True)
    assert "--disable-builtin-mcps" in permissions("copilot", limited_network=True)
    assert "WebSearch" in kimi_agent(limited_network=True)["disallowedTools"]


def test_servers_are_written_to_files_and_their_secrets_stay_there() -> None:
    kimi, grok, copilot = (
        invoke(agent, servers=SERVERS, mode="plan") for agent in ("kimi", "grok", "copilot")
    )
    local = {"command": "ledgerd", "env": SERVERS["ledger"].env}
    remote = {"url": "https://bank.example/mcp", "headers": {"X-Key": "hush"}}
    both = {"ledger": local, "bank.eu": remote}
    assert json.loads(kimi.files["mcp.json"]) == {"mcpServers": both}
    assert tomllib.loads(grok.files["config.toml"]) == {"mcp_servers": both}
    assert json.loads(copilot.files["mcp-config.json"])["mcpServers"] == {
        "ledger": local | {"type": "local", "args": [], "tools": ["*"]},
        "bank.eu": remote | {"type": "http", "tools": ["*"]},
    }
    assert kimi.env["KIMI_CODE_HOME"] == copilot.env["COPILOT_HOME"] == "/private"
    assert "--deny=MCPTool" not in grok.arguments
    assert "--allow-tool=read,ledger,bank.eu" in copilot.arguments
    assert "hush" not in " ".join(kimi.arguments + grok.arguments + copilot.arguments)


@pytest.mark.parametrize("prompt", ["--force now", "logout", "/clear it"])
def test_a_prompt_in_an_argument_stays_text(prompt: str) -> None:
    assert invoke("cursor", prompt=prompt).arguments[-1] == f"Task:\n{prompt}"
    assert invoke("kimi", prompt=prompt).arguments[-1] == f"--prompt=Task:\n{prompt}"


def test_other_prompts_go_by_stdin_or_a_file() -> None:
    prompt = "/clear " + "x" * 200_000
    sent = {
        invoke("droid", prompt=prompt).stdin,
        invoke("copilot", prompt=prompt).stdin,
        invoke("grok", prompt=prompt).files["prompt.md"],
        json.loads(invoke("antigravity", prompt=prompt).stdin)["message"]["content"],
    }
    assert sent == {f"Task:\n{prompt}"}


def test_antigravity_is_told_to_use_a_key_only_if_there_is_one() -> None:
    with_key = invoke("antigravity", env={"GEMINI_API_KEY": "hush"}).arguments
    assert with_key == [*invoke("antigravity").arguments, '--settings={"modelProvider":"gemini"}']


def test_cursor_output() -> None:
    def shell(stage: str, **result: object) -> dict[str, object]:
        call = {"args": {"command": "wc"}, "result": result}
        return {"type": "tool_call", "subtype": stage, "tool_call": {"shellToolCall": call}}

    steps, answer = read(
        "cursor",
        {"type": "system", "session_id": "s1", "model": "m1"},
        shell("started"),
        shell("completed", rejected={}),
        shell("completed", success={"stdout": "9"}),
        shell("completed", error="gone"),
        {"type": "assistant", "message": {"content": [{"text": "Nine."}]}},
        {"type": "result", "result": "Counting.Nine."},
    )
    assert steps == [
        Step("called", "wc", "shell"),
        Step("denied", "wc", "shell"),
        Step("returned", "9"),
        Step("failed", "gone"),
        Step("said", "Nine."),
    ]
    assert answer == Answer("Nine.", Usage(model="m1", session_id="s1"), concluded=True)


def test_droid_output() -> None:
    steps, answer = read(
        "droid",
        {"type": "system", "session_id": "s1", "model": "m1"},
        {"type": "message", "role": "user", "text": PROMPT},
        {"type": "error", "message": "503, trying again"},
        {"type": "tool_call", "toolName": "Execute", "parameters": {"command": "wc"}},
        {"type": "tool_result", "isError": True, "value": "gone"},
        {"type": "completion", "finalText": "Nine."},
    )
    assert steps[1:] == [Step("called", "wc", "Execute"), Step("failed", "gone")]
    assert answer == Answer("Nine.", Usage(model="m1", session_id="s1"), concluded=True)


def test_kimi_output() -> None:
    steps, answer = read(
        "kimi",
        {"role": "assistant", "tool_calls": [{"function": {"name": "Glob", "arguments": "{}"}}]},
        {"role": "tool", "content": "a.pdf"},
        {"role": "assistant", "content": "One."},
        {"role": "meta", "type": "session.resume_hint", "session_id": "s1", "content": "Bye"},
    )
    assert steps == [Step("called", "{}", "Glob"), Step("returned", "a.pdf"), Step("said", "One.")]
    assert answer == Answer("One.", Usage(session_id="s1"), concluded=True)


@pytest.mark.parametrize(("tokens", "expected"), [(70, 70), (0, None)])
def test_grok_output_takes_zero_as_unknown(tokens: int, expected: int | None) -> None:
    usage = {"input_tokens": tokens, "output_tokens": 0}
    _, answer = read(
        "grok", {"type": "result", "result": "Nine.", "usage": usage, "total_cost_usd": 0}
    )
    assert (answer.report, answer.concluded) == ("Nine.", True)
    assert (answer.usage.input_tokens, answer.usage.cost_microusd) == (expected, None)


def test_antigravity_output() -> None:
    call = {"step_type": "tool", "step_index": 1, "tool_name": "run_command"}
    said = {"step_type": "agent_response", "step_index": 2}
    tokens = {"input_tokens": 70, "output_tokens": 4, "cache_read_tokens": 30}
    steps, answer = read(
        "antigravity",
        {"event": "init", "conversation_id": "s1"},
        {"step_update": call | {"state": "ACTIVE", "tool_info": {"parameters": {"line": "wc"}}}},
        {"step_update": call | {"state": "DONE", "tool_info": {"output": "9"}}},
        {"step_update": said | {"state": "ACTIVE", "text_delta": "Ni"}},
        {"step_update": said | {"state": "DONE", "text_delta": "ne."}},
        {"result": {"status": "SUCCESS", "response": "Nine.\n", "usage": tokens}},
    )
    assert steps == [
        Step("called", "wc", "run_command"),
        Step("returned", "9"),
        Step("said", "Nine."),
    ]
    assert answer == Answer("Nine.", Usage(70, 4, 30, session_id="s1"), concluded=True)


def test_copilot_output_is_its_report() -> None:
    assert read("copilot", b"Nine.", b"\xff")[1] == Answer("Nine.\n\ufffd", concluded=True)


@pytest.mark.parametrize(
    ("agent", "event"),
    [
        ("cursor", {"type": "result", "is_error": True, "result": "Too many requests"}),
        ("droid", {"type": "error", "message": "Too many requests"}),
        ("grok", {"type": "result", "is_error": True, "errors": ["Too many requests"]}),
        ("antigravity", {"result": {"status": "ERROR", "error": "Too many requests"}}),
    ],
)
def test_a_failure_in_the_output_counts_whatever_the_exit_code(agent: str, event: object) -> None:
    failure = read(agent, event)[1].failure
    assert failure and failure.code == "rate_limited"


@pytest.mark.parametrize("agent", UNVERIFIED)
def test_a_failure_on_stderr_is_classified(agent: str) -> None:
    failure = read(agent, exit_code=1, stderr="Starting\nYou are not signed in.\n")[1].failure
    assert failure and failure.code == "auth_failed"


@pytest.mark.parametrize("agent", WITH_EVENTS)
def test_garbage_is_passed_over(agent: str) -> None:
    garbage: list[object] = [
        b"",
        b"\xff\xfe",
        b'{"type":"res',
        b'{"a":' * 100_000,
        None,
        7,
        [],
        {"type": 7},
    ]
    garbage += [
        {"type": "tool_call", "parameters": 1, "toolName": [], "tool_call": {"xToolCall": 1}},
        {"role": "assistant", "content": {}, "tool_calls": [{}]},
        {"result": {"usage": {"input_tokens": -1}}},
    ]
    assert read(agent, *garbage) == ([], Answer())
