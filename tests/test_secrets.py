import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.box import wait_for

from routines.adapters.harnesses.gemini import HARNESS as GEMINI
from routines.adapters.keeper.redaction import Redactor, Secrets

VALUE = "dummy-s3cret/value"


def redact(values, chunks, seam=None):
    redactor = Redactor(Secrets(values), seam)
    return b"".join(map(redactor.feed, chunks)) + redactor.flush()


def pieces(content, cuts):
    edges = [0, *sorted(cut % (len(content) + 1) for cut in cuts), len(content)]
    return [content[start:end] for start, end in pairwise(edges)]


def test_bundles_are_managed_without_ever_showing_a_value(box):
    box.call("secrets", "create", "deploy")
    box.call("secrets", "add", "deploy", "ONE", "--starts-with-dashes")
    box.call("secrets", "add", "deploy", "TWO", stdin="first\nsecond\r\n")
    assert "rotate" in box.call("secrets", "add", "deploy", "ONE", "other-value", status=1).stderr
    assert "has no THREE" in box.call("secrets", "rotate", "deploy", "THREE", "x", status=1).stderr
    assert "empty" in box.call("secrets", "add", "deploy", "THREE", status=1).stderr
    box.call("secrets", "rotate", "deploy", "ONE", VALUE)
    assert box.json("secrets", "list")["bundles"] == [{"name": "deploy", "keys": ["ONE", "TWO"]}]

    box.add("job", 'printf "%s|%s" "$ONE" "$TWO" > got', "--secret", "deploy")
    box.call("run", "job")
    assert (box.user_home / "got").read_text() == f"{VALUE}|first\nsecond"
    stored = [path for path in box.home.rglob("*") if path.is_file()]
    assert not [path for path in stored if VALUE.encode() in path.read_bytes()]
    assert {path.stat().st_mode & 0o777 for path in box.home.glob("state/secrets.[jk]*")} == {0o600}

    assert "job names it" in box.call("secrets", "remove", "deploy").stderr
    run = box.json("run", "job", status=1)
    assert (run["status"], run["reason"]) == ("blocked", "secret_missing")


def test_a_run_gets_only_the_key_that_it_names_and_never_in_its_arguments_or_logs(box):
    box.call("secrets", "add", "deploy", "WANTED", VALUE)
    box.call("secrets", "add", "deploy", "OTHER", "dummy-other-value")
    wait = "touch up; until [ -e go ]; do sleep 0.05; done"
    command = f'echo "$WANTED [$OTHER]"; {wait}; echo $WANTED; exit 1'
    box.add(
        "job",
        command,
        "--secret",
        "deploy.WANTED",
        "--sandbox",
        "--cwd",
        "bin",
        "--allow-site",
        "a.example",
    )
    run = box.spawn("run", "job")
    wait_for((box.bin / "up").exists)
    arguments = box.command_lines().values()
    assert any("bwrap" in str(words) for words in arguments) and VALUE not in str(arguments)
    (box.bin / "go").touch()
    assert run.stdout.read() == "[secret] []\n[secret]\n"
    assert "Exit code 1: [secret]" in box.call("list").stdout


def test_a_lost_key_is_told_and_overwrites_nothing(box):
    box.call("secrets", "add", "deploy", "ONE", VALUE)
    vault = (box.home / "state" / "secrets.json").read_bytes()
    (box.home / "state" / "secrets.key").unlink()
    assert "lost its key" in box.call("secrets", "add", "deploy", "TWO", VALUE, status=1).stderr
    assert (box.home / "state" / "secrets.json").read_bytes() == vault


@given(
    st.lists(st.text("ab", min_size=6, max_size=9), min_size=1, max_size=3),
    st.text("abx", max_size=60),
    st.lists(st.integers()),
)
def test_where_chunks_end_changes_nothing(values, text, cuts):
    content = (text + values[0] + text).encode()
    assert redact(values, pieces(content, cuts)) == Secrets(values).replace(content)
    assert values[0].encode() not in redact(values, pieces(content, cuts))


def test_output_that_starts_no_secret_is_not_held_back():
    assert Redactor(Secrets([VALUE])).feed(b"Working... ") == b"Working... "


@pytest.mark.parametrize(
    "printed", ['pa"ss/wörd!', r"pa\"ss/w\u00f6rd!", "pa%22ss%2Fw%C3%B6rd%21", "cGEic3Mvd8O2cmQh"]
)
def test_common_encodings_are_masked(printed):
    assert redact(['pa"ss/wörd!'], [printed.encode()]) == b"[secret]"


@given(st.lists(st.integers()), st.lists(st.integers()))
def test_a_secret_that_gemini_streams_in_pieces_is_masked(message_cuts, chunk_cuts):
    head = {"type": "message", "timestamp": "T", "role": "assistant"}
    deltas = [
        head | {"content": piece, "delta": True}
        for piece in pieces(f"It is {VALUE}.", message_cuts)
    ]
    lines = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in deltas)
    stored = redact([VALUE], pieces(lines.encode(), chunk_cuts), GEMINI.seam)
    assert json.loads(stored)["content"] == "It is [secret]."
