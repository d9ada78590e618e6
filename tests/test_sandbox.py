"""What a sandboxed run can see and change. A command stands for an agent's shell."""

import pytest


def inside(box, cwd, command, *flags):
    box.add("job", command, "--sandbox", "--replace", "--cwd", cwd, *flags)
    return box.call("run", "job", status=None).stdout


def test_only_the_working_directory_and_allowed_directories_show_from_home(box, checkout):
    for name in (".ssh/key", "notes/today", "src/other/file"):
        (box.user_home / name).parent.mkdir(parents=True)
        (box.user_home / name).write_text(name + "\n")
    (checkout / "link").symlink_to(box.user_home / ".ssh" / "key")
    command = "cat link 2>&-; ls -A ~ ~/src; echo more >> ~/notes/today; touch made ~/scratch"
    seen = inside(box, checkout, command, "--allow-dir", "~/notes").split()
    assert [word for word in seen if not word.endswith(":")] == ["notes", "src", "shop"]
    assert box.lines("notes/today") == ["notes/today", "more"]
    assert (checkout / "made").exists() and not (box.user_home / "scratch").exists()


def test_only_allow_listed_variables_pass(box, checkout):
    box.start_daemon(env={"AWS_SECRET_ACCESS_KEY": "dummy", "LC_TIME": "C"})
    names = {line.split("=")[0] for line in inside(box, checkout, "env", "--env", "MINE=1").split()}
    assert {"HOME", "PATH", "LC_TIME", "MINE", "ROUTINES_RUN_ID"} <= names
    assert not names & {"AWS_SECRET_ACCESS_KEY", "ROUTINES_DEVICE"}


def test_a_run_has_no_privileges_and_sees_no_other_process(box, checkout):
    command = """grep CapEff /proc/self/status; touch /usr/x /etc/x 2>&- || echo read-only
        cat /etc/shadow 2>&-; grep -ls 'routines[.]adapters' /proc/[0-9]*/cmdline; true"""
    assert inside(box, checkout, command).split() == ["CapEff:", "0" * 16, "read-only"]


def test_the_routines_home_stays_hidden_inside_a_visible_folder(box):
    assert inside(box, "~", "ls -A .routines; touch .routines/x; ls -d bin") == "bin\n"
    assert not (box.home / "x").exists()
    added = box.add("peek", "ls", "--sandbox", "--allow-dir", box.home / "state")
    assert added["readiness"]["code"] == "dir_forbidden"


def test_git_hooks_and_config_cannot_be_changed(box, checkout):
    config = (checkout / ".git" / "config").read_text()
    inside(box, checkout, "touch .git/hooks/pre-commit; git config a.b c; mv .git x; touch ran")
    assert (checkout / "ran").exists() and not (checkout / ".git/hooks/pre-commit").exists()
    assert (checkout / ".git" / "config").read_text() == config


def test_a_symlink_left_by_one_run_shows_nothing_to_the_next(box, checkout):
    (box.user_home / "private").mkdir()
    (box.user_home / "private" / "canary").touch()
    inside(box, checkout, "ln -s ~/private .agents")
    assert inside(box, checkout, "ls .agents/ 2>&-; echo done") == "done\n"


def test_with_no_directory_a_run_keeps_a_private_one(box):
    box.add("job", "echo x >> tally; wc -l < tally; ls ..", "--sandbox")
    box.add("other", "true", "--sandbox")
    assert [box.call("run", "job").stdout for _ in range(2)] == ["1\njob\n", "2\njob\n"]


@pytest.mark.parametrize(
    "bwrap", [None, "echo 'No permissions to create new namespace' >&2; exit 1"]
)
def test_with_no_working_sandbox_the_run_is_blocked_with_the_repair(box, bwrap):
    box.add("job", "touch ~/ran", "--sandbox")
    if bwrap:
        box.script("bwrap", bwrap)
    run = box.json("run", "job", env={"PATH": str(box.bin)}, status=1)
    assert (run["status"], run["reason"]) == ("blocked", "sandbox_unavailable")
    assert ("sysctl" if bwrap else "install bubblewrap") in run["repair"]
    assert not (box.user_home / "ran").exists()
