"""add, edit, remove, enable and prune, through the command."""

import re
import time

import pytest
from support.box import at, wait_for

HAND_WRITTEN = "# Mine\r\nschedule:   0 3 * * *   # quiet\r\ncommand: echo hi\r\n"


def test_add_says_the_schedule_in_words_with_three_fires(box):
    flags = ("-s", "0 9 * * mon-fri", "--timezone", "Europe/Paris", "--command", "true")
    said = box.call("add", "job", *flags).stdout
    assert "At 09:00 on Monday through Friday (Europe/Paris)" in said
    assert len(re.findall(r"\d 09:00 CES?T", said)) == 3
    assert "enabled" not in box.file("job").read_text()
    assert "job" in box.manifest.read_text()


def test_a_date_in_a_schedule_stays_yearly_and_add_says_so(box):
    assert "--at" in box.add("job", "true", "-s", "0 14 29 7 *")["warnings"][0]
    assert box.routine("job")["oneShot"] is False


def test_add_records_the_current_directory_unless_it_is_home_or_above(box, checkout):
    for name, cwd in (("here", checkout), ("home", box.user_home), ("root", "/")):
        box.call("add", name, "--command", "pwd", cwd=cwd)
    box.call("add", "dot", "--command", "pwd", "--cwd", "..", cwd=checkout)
    recorded = {name: box.json("view", name).get("cwd") for name in ("here", "home", "root", "dot")}
    assert recorded == {"here": "~/src/shop", "home": None, "root": None, "dot": "~/src"}
    assert box.call("run", "here").stdout == f"{checkout}\n"


def test_add_leaves_a_canonical_file_untouched_and_copies_another_as_it_is(box):
    box.write("job", HAND_WRITTEN)
    before = box.file("job").stat()
    assert box.json("add", box.file("job"))["status"] == "added"
    assert box.file("job").stat().st_mtime_ns == before.st_mtime_ns

    elsewhere = box.user_home / "download.yaml"
    elsewhere.write_text(HAND_WRITTEN + "name: other\r\n")
    box.call("add", elsewhere)
    assert box.file("other").read_bytes() == elsewhere.read_bytes()


def test_add_never_overwrites_unless_told_to(box):
    box.add("job", "echo one")
    assert "already exists" in box.call("add", "job", "--command", "echo two", status=1).stderr
    assert box.routine("job")["command"] == "echo one"
    box.add("job", "echo two", "--replace")
    assert box.routine("job")["command"] == "echo two"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["../job", "--command", "x"], "cannot be a name"),
        (["job", "--command", "x", "-s", "0 0 30 2 *"], "never fires"),
        (["job", "--command", "x", "-s", ""], "--schedule is empty"),
        (["job", "--command", "x", "--at", "2020-01-01 09:00"], "in the past"),
        (["job", "--command", "x", "--at", "+1h", "-s", "@daily"], "not both"),
        (["job", "--command", "x", "--env", "UNSET_HERE"], "has no value"),
        (["job", "--command", "caf\udce9"], "not text"),
        (["job", "-a", "claud", "-p", "x"], "no agent 'claud'"),
        (["job", "--command", "x", "--project", "shop"], "no project 'shop'"),
        (["job"], "nothing to run"),
        (["missing.yml"], "Cannot read the file"),
    ],
)
def test_a_bad_add_names_the_cause_and_saves_nothing(box, arguments, message):
    refusal = box.json("add", *arguments, status=1)
    assert message in refusal["error"]["message"] and refusal["error"]["repair"]
    assert box.json("list") == [] and not box.manifest.exists()


def test_a_routine_that_cannot_run_is_saved_disabled_until_it_is_repaired(box):
    added = box.add("job", "true", "-s", "@daily", "--cwd", "later")
    assert (added["status"], added["activated"], added["ready"]) == ("added_paused", False, False)
    assert added["readiness"]["code"] == "cwd_missing"
    assert "cwd_missing" in box.call("resume", "job", status=1).stderr
    (box.user_home / "later").mkdir()
    box.call("resume", "job")
    assert box.routine("job")["enabled"]
    assert box.json("edit", "job", "--cwd", "nowhere")["activated"] is False


def test_a_file_cannot_enable_itself(box):
    box.write("job", HAND_WRITTEN + "enabled: true\n")
    assert (box.routine("job")["enabled"], box.routine("job")["nextRun"]) == (False, None)
    assert "routines enable job" in box.call("list").stdout


def test_enabling_touches_only_the_manifest(box):
    for name in "ab":
        box.write(name, HAND_WRITTEN)
    box.call("enable", "--all")
    box.manifest.write_text("# Laptop\n" + box.manifest.read_text())
    box.call("pause", "a")
    box.call("disable", "b", "typo", status=1)
    assert box.manifest.read_text() == "# Laptop\nroutines:\n  - b\n"
    assert box.file("a").read_bytes() == HAND_WRITTEN.encode()
    box.call("disable", "--all")
    assert not any(each["enabled"] for each in box.json("list"))


def test_many_commands_writing_at_once_lose_nothing(box):
    adders = [box.spawn("add", f"job-{n}", "-s@daily", "--command", "true") for n in range(12)]
    assert [adder.wait() for adder in adders] == [0] * 12
    assert [each["enabled"] for each in box.json("list")] == [True] * 12


@pytest.mark.parametrize("damage", ["", "routines: [job"])
def test_a_broken_manifest_loses_no_enablement_and_is_not_overwritten(box, damage):
    box.add("job", "true", "-s", "@daily")
    box.manifest.write_text(damage)
    assert box.routine("job")["enabled"]
    assert box.json("doctor", status=1)["problems"][0]["file"] == str(box.manifest)
    box.call("add", "other", "--command", "true", status=1)
    assert box.manifest.read_text() == damage and not box.file("other").exists()


def test_edit_by_flags_keeps_comments_and_is_all_or_nothing(box):
    box.write("job", HAND_WRITTEN)
    box.call("edit", "job", "--timeout", "1h", "--schedule", "often", status=1)
    assert box.file("job").read_bytes() == HAND_WRITTEN.encode()
    box.call("edit", "job", "--timeout", "1h", "--env", "A=1", "--env", "B=2")
    box.call("edit", "job", "--unset", "env.A")
    assert "# Mine" in box.file("job").read_text() and "# quiet" in box.file("job").read_text()
    view = box.json("view", "job")
    assert box.file("job").stat().st_mode & 0o777 == 0o600
    assert (view["timeout"], view["env"], view["enabled"]) == ("1h", {"B": "2"}, False)
    assert "has no 'tiemout'" in box.call("edit", "job", "--unset", "tiemout", status=1).stderr


def test_edit_in_an_editor_is_transactional_and_keeps_a_refused_draft(box):
    box.add("job", "echo one", "-s", "@daily")
    original = box.file("job").read_text()
    breaks = box.script("breaks", 'echo "timeuot: 1h" >> "$1"')
    refusal = box.call("edit", "job", env={"EDITOR": str(breaks)}, status=1).stderr
    assert "Did you mean 'timeout'" in refusal
    assert box.file("job").read_text() == original and box.routine("job")["enabled"]
    with open(refusal.split()[-1]) as draft:
        assert "timeuot" in draft.read()

    races = box.script("races", f'echo "# mine" >> "$1"; echo "# theirs" >> {box.file("job")}')
    box.call("edit", "job", env={"EDITOR": str(races)}, status=1)
    assert box.file("job").read_text() == original + "# theirs\n"

    box.call("edit", "job", "--yaml", env={"EDITOR": "sed -i s/one/two/"})
    assert box.routine("job")["command"] == "echo two"


def test_a_bad_file_is_shown_with_its_line_and_fix(box):
    box.write("bad", "command: x\nschedule: */5 * * * *\n")
    box.write("good", HAND_WRITTEN)
    for shown in (box.call("list").stdout, box.call("doctor", status=1).stdout):
        assert f"{box.file('bad')}:2" in shown and 'schedule: "*/5 * * * *"' in shown
    assert box.routine("bad")["problem"]["line"] == 2
    box.call("run", "good")
    assert box.json("run", "bad", status=1)["status"] == "blocked"


def test_odd_things_in_the_folder_stop_nothing(box):
    box.write("good", HAND_WRITTEN)
    for name in ("my job", "twin", ".#lock", "caf\udce9"):
        box.write(name, HAND_WRITTEN)
    box.file("twin").with_suffix(".yaml").write_text(HAND_WRITTEN)
    box.file("folder").mkdir()
    box.file("dangling").symlink_to("nowhere")
    listed = box.json("list")
    assert len(listed) == 6
    assert [each["name"] for each in listed if not each["problem"]] == ["good"]
    box.call("list")


def test_remove_keeps_history_and_a_new_routine_of_that_name_is_not_enabled_by_it(box):
    box.add("job", "echo hi", "-s", "@daily")
    box.call("run", "job")
    box.call("remove", "job")
    assert box.json("list") == [] and not box.file("job").exists()
    assert box.call("report", "job").stdout == "hi\n"
    box.write("job", HAND_WRITTEN)
    assert box.routine("job")["enabled"] is False


def test_a_fired_one_shot_stays_expired_until_it_is_pruned(box):
    box.add("later", "true", "--at", "+1h")
    box.add("soon", "true", "--at", "+1s")
    instant = at(box.routine("soon")["at"])
    wait_for(lambda: time.time() > instant)
    assert box.json("prune")["routines"] == [], "it has not had its turn yet"
    assert len(box.json("catchup", "--dry-run")["runs"]) == 1
    assert box.runs("soon") == []
    assert box.json("catchup")["runs"][0]["status"] == "completed"
    assert "expired" in box.call("list").stdout
    assert box.json("prune", "--dry-run")["routines"] == ["soon"] and box.file("soon").exists()
    box.call("prune")
    assert [each["name"] for each in box.json("list")] == ["later"]


def test_a_routine_past_its_end_is_not_enabled(box):
    box.add("job", "true", "-s", "@daily", "--end-at", "2020-12-31T23:59:00Z")
    listed = box.routine("job")
    assert (listed["enabled"], listed["expired"], listed["nextRun"]) == (False, True, None)
