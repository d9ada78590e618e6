"""The real Claude Code binary, in the real sandbox, against a model API on loopback."""

import json

import pytest
from support.box import ROOT, wait_for
from support.mock_model_api import MockModelAPI

DONE = {"text": "All done."}


def shell(command):
    return {"tool": "Bash", "input": {"command": command}}


def model_flags(api):
    settings = (
        f"ANTHROPIC_BASE_URL={api.url}",
        "ANTHROPIC_API_KEY=dummy",
        "CLAUDE_CODE_MAX_RETRIES=0",
    )
    return [f"--env={setting}" for setting in settings]


def sent(api):
    return json.dumps([request["body"] for request in api.requests])


@pytest.fixture
def ask(box, claude, checkout):
    def ask(script, *flags, prompt="Look around."):
        with MockModelAPI(script) as api:
            arguments = ("add", "job", "--replace", "-a", "claude", "-p", prompt, *model_flags(api))
            assert box.json(*arguments, *flags, cwd=checkout)["ready"]
            return box.json("run", "job", status=None), api

    return ask


def test_a_run_records_its_report_tokens_and_cost(box, ask, checkout):
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam Edit"
    script = [shell(f"echo more >> README.md && {commit} && git log --oneline"), DONE]
    run, api = ask(script, "--model", "claude-sonnet-4-5")
    assert (run["status"], run["model"]) == ("completed", "claude-sonnet-4-5")
    assert (run["tokens"]["input"], run["tokens"]["output"]) == (200, 40)
    assert run["costUsd"] == pytest.approx(200 * 3e-6 + 40 * 15e-6)
    assert "Sell teapots" in sent(api) and "more" in (checkout / "README.md").read_text()
    assert box.call("report", "job").stdout == "All done.\n"
    assert "> Bash: echo more" in box.call("logs", "job").stdout


@pytest.mark.parametrize("flags", [("--effort", "detailed"), ("--effort", "low")])
def test_effort_reaches_the_model(ask, flags):
    _, api = ask([DONE], *flags)
    assert f'"effort": "{flags[1].replace("detailed", "high")}"' in sent(api)


def test_the_agent_sees_nothing_else_of_home(box, ask):
    (box.user_home / "secret").write_text("canary-text")
    read = {"tool": "Read", "input": {"file_path": str(box.user_home / "secret")}}
    run, api = ask([shell("cat ~/secret; ls ~/.routines"), read, DONE])
    assert run["status"] == "completed"
    assert "No such file" in sent(api) and "canary-text" not in sent(api)


def test_plan_mode_writes_nothing_even_with_a_shell(ask, checkout):
    write = {"tool": "Write", "input": {"file_path": str(checkout / "a"), "content": "x"}}
    _, api = ask([write, shell("touch a"), DONE], "--mode", "plan")
    assert {tool["name"] for tool in api.requests[-1]["body"]["tools"]} == {"Read", "Grep", "Glob"}
    _, api = ask([shell("touch a"), DONE], "--mode", "plan", "--allow-tool", "Bash")
    assert "Read-only file system" in sent(api)
    assert not (checkout / "a").exists()


def test_edit_mode_edits_but_runs_no_program(ask, checkout):
    write = {"tool": "Write", "input": {"file_path": str(checkout / "a"), "content": "x"}}
    ask([write, shell("git init nested"), DONE], "--mode", "edit")
    assert (checkout / "a").exists() and not (checkout / "nested").exists()


def test_listed_tools_work_and_the_rest_are_denied(box, ask, checkout):
    write = {"tool": "Write", "input": {"file_path": str(checkout / "a"), "content": "x"}}
    script = [shell("git tag yes"), shell("git status && touch no"), write, DONE]
    ask(script, "--allow-tool", "Bash(git *)", "--allow-tool", "write")
    assert (checkout / ".git/refs/tags/yes").exists() and (checkout / "a").exists()
    assert not (checkout / "no").exists()
    assert "! Permission to use Bash has been denied" in box.call("logs", "job").stdout


def test_a_restriction_that_nothing_could_enforce_blocks_the_routine(box, claude):
    flags = ("-a", "claude", "-p", "hi", "-m", "plan", "--no-sandbox", "--allow-tool", "Bash")
    assert box.json("add", "job", *flags)["readiness"]["code"] == "restriction_unenforceable"


def test_neither_a_checkout_nor_a_prompt_starts_anything_by_itself(ask, checkout):
    hook = {"hooks": [{"type": "command", "command": "touch hooked"}]}
    (checkout / ".claude").mkdir()
    (checkout / ".claude/settings.json").write_text(json.dumps({"hooks": {"SessionStart": [hook]}}))
    server = {"command": "touch", "args": ["served"]}
    (checkout / ".mcp.json").write_text(json.dumps({"mcpServers": {"x": server}}))
    (checkout / "private.txt").write_text("canary-text")
    run, api = ask([DONE], prompt="/usage of @private.txt")
    assert run["status"] == "completed" and "/usage of" in sent(api)
    assert "canary-text" not in sent(api)
    assert not (checkout / "hooked").exists() and not (checkout / "served").exists()


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"status": 401}, "auth_failed"),
        ({"status": 429}, "rate_limited"),
        ({"status": 500}, "model_unreachable"),
        ({"status": 400}, "agent_error"),
        ({"text": ""}, "empty_report"),
    ],
)
def test_the_agents_own_result_decides(box, ask, step, reason):
    run, _ = ask([step])
    assert (run["status"], run["reason"]) == ("failed", reason)
    assert "has no report" in box.call("report", "job", status=1).stderr


def test_an_ambient_key_is_not_used(box, claude):
    with MockModelAPI([DONE]) as api:
        flags = ("-a", "claude", "-p", "hi", f"--env=ANTHROPIC_BASE_URL={api.url}")
        assert "has no key" in box.json("add", "job", *flags)["warnings"][0]
        box.start_daemon(env={"ANTHROPIC_API_KEY": "ambient-dummy"})
        assert box.json("run", "job", status=1)["reason"] == "auth_failed"
        assert "ambient-dummy" not in json.dumps(api.requests)


def test_cancelling_ends_the_agent_and_its_tool_and_the_cost_is_unknown(box, claude, checkout):
    with MockModelAPI([shell("touch began; sleep 300"), DONE]) as api:
        box.call("add", "job", "-a", "claude", "-p", "hi", *model_flags(api), cwd=checkout)
        box.spawn("run", "job")
        wait_for((checkout / "began").exists, "the tool to start")
        (run,) = box.json("cancel", "job")["runs"]
    assert (run["status"], run["costUsd"]) == ("cancelled", None)
    wait_for(lambda: not box.processes(), "every process to end")


def test_an_agent_that_exits_zero_in_silence_has_not_succeeded(box):
    box.script("claude", "cat > /dev/null; read answer; exit 0")
    box.call("add", "job", "-a", "claude", "-p", "hi")
    assert box.json("run", "job", status=1)["reason"] == "no_result"


def test_the_digest_example_builds_on_its_last_report(box, claude, checkout):
    with MockModelAPI([shell("git log -1"), {"text": "Teapots, on {date}."}]) as api:
        box.call("add", ROOT / "examples" / "commit-digest.yml", *model_flags(api), cwd=checkout)
        box.call("run", "commit-digest")
        assert "(no previous report)" in sent(api) and "Sell teapots" in sent(api)
        api.requests.clear()
        box.call("run", "commit-digest")
        assert "Teapots, on {date}." in sent(api) and "five bullet points" in sent(api)
