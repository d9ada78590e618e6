"""Logins, keys and limits. Logins are synthetic files."""

import json
import os
import time
from base64 import urlsafe_b64encode

import pytest
from support.agents import CLAUDE, CODEX, DONE, credentials_sent, install, sent
from support.box import at, wait_for
from support.mock_model_api import MockModelAPI

HOUR = 3600
PROBING = {"ROUTINES_READINESS__PROBE": "true"}
# Stands in for a CLI: it runs its prompt, then says which key or token it was given.
STUB = """
login=$CLAUDE_CONFIG_DIR/.credentials.json
eval "$(cat)"
who=${ANTHROPIC_API_KEY:-$(grep -o 'access-[a-z]*' "$login")}
echo "{\\"type\\": \\"result\\", \\"result\\": \\"${who##*-}\\"}"
"""


def login_text(name, expires_in=8 * HOUR):
    oauth = {
        "accessToken": f"sk-ant-oat01-dummy-access-{name}",
        "refreshToken": f"sk-ant-ort01-dummy-refresh-{name}",
        "expiresAt": int((time.time() + expires_in) * 1000),
        "scopes": ["user:inference"],
    }
    return json.dumps({"claudeAiOauth": oauth})


def sign_in(box, name="own", expires_in=8 * HOUR):
    folder = box.user_home / (".claude" if name == "own" else name)
    folder.mkdir(exist_ok=True)
    (folder / ".credentials.json").write_text(login_text(name, expires_in))
    profile = box.user_home / ".claude.json" if name == "own" else folder / ".claude.json"
    profile.write_text(json.dumps({"oauthAccount": {"emailAddress": f"{name}@example.com"}}))
    if name != "own":
        box.call("accounts", "add", name, "-a", "claude", "--dir", folder)
    return folder / ".credentials.json"


def add_key(box, name, *flags):
    box.call(
        "accounts", "add", name, "-a", "claude", "--api-key", *flags, stdin=f"dummy-key-{name}\n"
    )


@pytest.fixture
def stub(box):
    box.script("claude", STUB)

    def add(name, *flags, does=":"):
        return box.json("add", name, "--replace", "-a", "claude", "-p", does, *flags)

    return add


def who_ran(box, name):
    box.call("run", name)
    return box.call("report", name).stdout.strip()


def test_a_signed_in_user_needs_no_set_up_and_shares_the_login_alone(box, claude):
    sign_in(box)
    (box.user_home / ".claude" / "CLAUDE.md").write_text("canary-text")
    box.start_daemon(env={"ANTHROPIC_API_KEY": "ambient-dummy"})
    look = CLAUDE.shell("cat ~/.claude/CLAUDE.md; cd $CLAUDE_CONFIG_DIR; cat CLAUDE.md .cred*")
    with MockModelAPI([look, DONE]) as api:
        assert box.json("add", "job", "-p", "hi", *CLAUDE.flags(api, key=False), env=PROBING)[
            "ready"
        ]
        run = box.json("run", "job")
    assert run["account"] == "claude"
    assert "dummy-access-own" in credentials_sent(api) and "ambient" not in credentials_sent(api)
    assert "canary-text" not in sent(api) and "claudeAiOauth" in sent(api)
    assert "dummy-refresh" not in box.call("logs", "job", "--full").stdout
    (account,) = box.json("accounts", "list")
    assert (account["email"], account["status"]) == ("own@example.com", "ready")


def test_a_codex_login_works_too(box):
    install(box, "codex")
    claims = {"email": "own@example.com", "exp": int(time.time()) + 99 * HOUR}
    jwt = f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.sig"
    tokens = {"id_token": jwt, "access_token": jwt, "refresh_token": "dummy-refresh-token"}
    (box.user_home / ".codex").mkdir()
    login = {"tokens": tokens, "last_refresh": time.strftime("%FT%TZ", time.gmtime())}
    (box.user_home / ".codex" / "auth.json").write_text(json.dumps(login))
    box.write("job", "config: {features.enable_request_compression: false}")  # For the mock's sake.
    with MockModelAPI([DONE]) as api:
        flags = (*CODEX.flags(api, key=False), "--allow-site", "none.example")
        box.call("add", box.file("job"), "-p", "hi", "--account", "Own@example.com", *flags)
        box.call("run", "job")
    assert jwt in credentials_sent(api)


def test_a_stored_key_reaches_the_model_and_is_nowhere_in_plain_text(box, claude):
    with MockModelAPI([DONE]) as api:
        add_key(box, "work", "--base-url", api.url)
        box.call("add", "job", "-a", "claude", "-p", "hi")
        assert box.json("run", "job")["account"] == "work"
    assert '"x-api-key": "dummy-key-work"' in credentials_sent(api)
    assert not [p for p in box.home.rglob("*") if p.is_file() and b"dummy-key" in p.read_bytes()]


def test_a_dead_key_is_found_at_add_blocks_fires_without_a_call_and_a_new_key_clears_it(
    box, claude
):
    with MockModelAPI([{"status": 401}]) as api:
        add_key(box, "work", "--base-url", api.url)
        flags = ("-a", "claude", "-p", "hi", "--env=CLAUDE_CODE_MAX_RETRIES=0")
        added = box.json("add", "job", "-s", "@every 1s", *flags, env=PROBING)
        assert (added["status"], added["readiness"]["code"]) == (
            "added_paused",
            "agent_auth_failed",
        )
        assert "accounts add work" in added["readiness"]["repair"]
        box.call("resume", "job", env=PROBING, status=1)
        assert box.runs("job") == []

        api.requests.clear()
        box.manifest.parent.mkdir(parents=True)
        box.manifest.write_text("routines: [job]")
        box.start_daemon()
        assert box.await_run("job", "blocked")["reason"] == "agent_auth_failed"
        assert api.requests == []

        api.steps[:] = [DONE]
        key = ("accounts", "add", "work", "-a", "claude", "--api-key", "--base-url", api.url)
        box.call(*key, "--replace", stdin="dummy-new-key")
        box.await_run("job", "completed")


def test_with_no_login_at_all_add_says_how_to_sign_in(box, claude):
    with MockModelAPI([DONE]) as api:
        added = box.json("add", "job", "-p", "hi", *CLAUDE.flags(api, key=False), env=PROBING)
    assert added["readiness"]["code"] == "agent_auth_failed"
    assert added["readiness"]["repair"].startswith("claude auth login")


def test_a_check_that_proves_nothing_fails_open(box, claude):
    with MockModelAPI([{"status": 500}]) as api:
        flags = (*CLAUDE.flags(api), "--env=CLAUDE_CODE_MAX_RETRIES=0")
        assert box.json("add", "job", "-p", "hi", *flags, env=PROBING)["ready"]
        assert api.requests and not api.requests[-1]["body"].get("tools")


def test_which_account_a_run_gets(box, stub):
    sign_in(box)
    sign_in(box, "second")
    add_key(box, "metered")
    stub("job")
    assert {who_ran(box, "job") for _ in range(3)} == {"own", "second"}
    stub("job", "--strategy", "balanced")
    assert {who_ran(box, "job") for _ in range(3)} == {"own", "second", "metered"}
    stub("job", "--account", "second@example.com")
    assert who_ran(box, "job") == "second"
    box.call("accounts", "default", "metered")
    for flags in ([], ["--strategy", "pinned"], ["--strategy", "available"]):
        stub("job", *flags)
        assert who_ran(box, "job") == "metered"


def test_a_pin_that_cannot_be_met_refuses_and_available_moves_on(box, stub):
    sign_in(box)
    login = sign_in(box, "second")
    box.call("accounts", "default", "second")
    stub("pinned", "--account", "second")
    stub("by-default")
    stub("available", "--strategy", "available")
    login.unlink()
    for name in ("pinned", "by-default"):
        run = box.json("run", name, status=1)
        assert (run["status"], run["reason"]) == ("blocked", "agent_auth_failed")
        assert run["repair"] == f"CLAUDE_CONFIG_DIR={login.parent} claude auth login"
    assert who_ran(box, "available") == "own"
    assert "pinned is pinned" in box.call("accounts", "remove", "second").stderr
    assert box.json("run", "pinned", status=1)["reason"] == "account_not_found"
    both = stub("both", "--account", "claude", "--env=ANTHROPIC_API_KEY=dummy")
    assert both["readiness"]["code"] == "account_conflict"


@pytest.mark.parametrize(
    "how", ['cat new > "$login"', 'cp new "$login.tmp"; mv "$login.tmp" "$login"']
)
def test_a_refreshed_token_reaches_the_account_while_the_run_goes_on_and_the_other_way(
    box, stub, checkout, how
):
    login = sign_in(box)
    (checkout / "new").write_text(login_text("refreshed"))
    stub(
        "job",
        "--cwd",
        checkout,
        does=f'{how}; cat new >&2; until grep -q outside "$login"; do sleep 0.05; done',
    )
    run = box.spawn("run", "job")
    wait_for(lambda: "refreshed" in login.read_text(), "the token to reach the account")
    (checkout / "later").write_text(login_text("outside"))
    os.replace(checkout / "later", login)
    assert run.wait() == 0
    assert "outside" in login.read_text()
    assert "dummy-refresh" not in box.call("logs", "job", "--full").stdout


@pytest.mark.parametrize(
    "damage",
    [
        'rm "$login"',
        'echo {} > "$login"',
        'sed -i s/refreshToken/x_token/ "$login"',
        """sed -i 's/^{/{"more": {"key": "x"},/' "$login" """,
        'rm "$login"; ln -s ~/other/.credentials.json "$login"',
    ],
)
def test_a_run_cannot_sign_the_user_out_or_pull_another_file_in(box, stub, damage):
    login = sign_in(box)
    sign_in(box, "other")
    before = login.read_text()
    stub("job", "--account", "claude", does=damage)
    box.call("run", "job", status=None)
    assert login.read_text() == before


@pytest.mark.parametrize(("expires_in", "turns"), [(60, True), (8 * HOUR, False)])
def test_runs_take_turns_only_when_the_token_would_expire(box, stub, checkout, expires_in, turns):
    sign_in(box, expires_in=expires_in)
    for name in "ab":
        stub(name, "--cwd", checkout, does=f"touch {name}; until [ -e go ]; do sleep 0.05; done")
    first = box.spawn("run", "a")
    wait_for((checkout / "a").exists)
    second = box.spawn("run", "b")
    wait_for(lambda: (checkout / "b").exists() or any(run["reason"] for run in box.runs("b")))
    waiting = box.runs("b")[0]
    assert (waiting["status"], waiting["reason"]) == (
        ("queued", "account_busy") if turns else ("running", None)
    )
    (checkout / "go").touch()
    assert (first.wait(), second.wait()) == (0, 0)


def test_a_usage_limit_parks_the_accounts_runs_until_the_reset_within_their_grace(box, claude):
    sign_in(box)
    reset = int(time.time()) + HOUR
    prefix = "anthropic-ratelimit-unified"
    headers = {
        f"{prefix}-status": "rejected",
        f"{prefix}-reset": reset,
        f"{prefix}-representative-claim": "five_hour",
    }
    with MockModelAPI([{"status": 429, "headers": headers}]) as api:
        flags = ("-p", "hi", *CLAUDE.flags(api, key=False))
        box.call("add", "first", *flags)
        limited = box.json("run", "first", status=1)
        assert (limited["reason"], at(limited["resetsAt"])) == ("rate_limited", reset)
        api.requests.clear()
        box.start_daemon()
        box.call("add", "patient", "--at", "+1s", "--grace", "2h", *flags)
        box.call("add", "hasty", "--at", "+1s", "--grace", "10m", *flags)
        assert box.await_run("hasty", "blocked")["reason"] == "rate_limited"
        assert [(run["status"], run["reason"]) for run in box.runs("patient")] == [
            ("queued", "rate_limited")
        ]
        assert box.json("accounts", "list")[0]["status"] == "parked" and api.requests == []

        api.steps[:] = [DONE]
        assert "Forgot" in box.call("doctor", "first", "--fix").stdout
        box.await_run("patient", "completed")


def test_a_parked_run_starts_by_itself_at_the_reset(box, stub):
    add_key(box, "work")
    limit = (
        '{"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": %s}}'
    )
    failure = '{"type": "result", "is_error": true, "result": "Limit", "api_error_status": 429}'
    stub("first", does=f"printf '{limit}\\n{failure}\\n' $(($(date +%s) + 6)); exit 1")
    reset = at(box.json("run", "first", status=1)["resetsAt"])
    stub("second", "--at", "+1s")
    box.start_daemon()
    assert at(box.await_run("second", "completed")["startedAt"]) >= reset
