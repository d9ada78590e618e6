"""Turn a run into a process to start, or say why it cannot start. This is also readiness."""

import os
import shlex
from pathlib import Path

import msgspec

from routines.adapters import environment, run_files
from routines.adapters.harnesses import harness_for
from routines.adapters.harnesses.install import Install, find_install, which
from routines.adapters.home import resolve
from routines.adapters.keeper.messages import Launch
from routines.adapters.sandbox import Policy, bubblewrap
from routines.adapters.store import runs
from routines.engine.node import Node
from routines.model.errors import Problem, ProblemError, RoutinesError
from routines.model.instants import iso
from routines.model.prompt import expand_prompt
from routines.model.routine import Routine
from routines.model.run import Run, new_run
from routines.model.units import parse_duration, parse_size

_RUNS_OUTSIDE_LATER = (".git/hooks", ".git/config", ".agents")


def find_obstacle(node: Node, routine: Routine, now: float) -> Problem | None:
    """What would block a run started now."""
    try:
        plan_launch(node, routine, new_run(routine, "manual", None, now), now)
    except RoutinesError as error:
        return error.problem
    return None


def plan_launch(node: Node, routine: Routine, run: Run, now: float) -> Launch:
    if routine.problem:
        raise ProblemError(routine.problem)
    try:
        launch = _plan(node, routine, run, now)
        msgspec.json.encode(launch)  # If it cannot be sent, fail it alone and not its batch.
    except (OSError, UnicodeError) as error:
        raise RoutinesError(f"Cannot prepare the run: {error}", code="setup_failed") from None
    return launch


def _plan(node: Node, routine: Routine, run: Run, now: float) -> Launch:
    definition = routine.definition
    launch = Launch(
        run_id=run.id,
        argv=["/bin/sh", "-c", definition.command or ""],
        cwd=_working_directory(node, routine),
        env=_own_variables(routine, run),
        folder=run_files.folder(node.home, routine.name, run.id),
        timeout=parse_duration(definition.timeout),
        max_log_bytes=parse_size(node.settings.history.max_log_size),
        inherit_env=not (definition.agent or definition.sandboxed),
    )
    if launch.inherit_env:
        return launch
    launch.env = environment.for_agent(node.run_environment) | launch.env
    folders = [Path(launch.cwd), *(_allowed_dir(routine, text) for text in definition.allow.dirs)]
    policy = Policy(
        cwd=folders[0],
        folders=folders,
        writable=definition.mode != "plan",
        install=[],
        hidden=[node.home.root],
        protected=list(_RUNS_OUTSIDE_LATER),
    )
    if definition.agent:
        _start_agent(node, routine, launch, policy, now)
    if definition.sandboxed:
        _enclose(node, routine, launch, policy)
    return launch


def _own_variables(routine: Routine, run: Run) -> dict[str, str]:
    definition = routine.definition
    optional = {"TZ": definition.timezone and routine.zone, "ROUTINES_ACTOR": definition.actor}
    return {
        **{name: value for name, value in optional.items() if value},
        **definition.env,
        "ROUTINES_NAME": routine.name,
        "ROUTINES_SCHEDULED_FOR": "" if run.slot is None else iso(run.slot),
        environment.RUN_ID: run.id,
    }


def _working_directory(node: Node, routine: Routine) -> str:
    definition = routine.definition
    if definition.cwd is None and (definition.agent or definition.sandboxed):
        private = node.home.private_folder(routine.name)
        private.mkdir(parents=True, exist_ok=True)
        return str(private)
    cwd = resolve(definition.cwd or "~")
    if not os.path.isdir(cwd):
        raise RoutinesError(
            f"The working directory {cwd} does not exist.",
            f"routines edit {routine.name} --cwd DIR",
            code="cwd_missing",
        )
    return cwd


def _allowed_dir(routine: Routine, text: str) -> Path:
    folder = resolve(text)
    if not os.path.isdir(folder):
        raise RoutinesError(
            f"The directory {folder}, in 'allow.dirs', does not exist.",
            f"mkdir -p {shlex.quote(folder)}  # or: routines edit {routine.name}",
            code="dir_missing",
        )
    return Path(folder)


def _start_agent(node: Node, routine: Routine, launch: Launch, policy: Policy, now: float) -> None:
    definition = routine.definition
    harness = harness_for(definition.agent or "")
    if refusal := harness.refusal(definition):
        raise ProblemError(refusal)
    install = _find_agent(harness.executable, harness.install_command, launch.env.get("PATH", ""))
    prompt = expand_prompt(definition, routine.zone, now, lambda: _last_report(node, routine))
    invocation = harness.invocation(definition, prompt, policy.folders)
    launch.argv = [str(install.program), *invocation.arguments]
    launch.env = invocation.env | launch.env
    launch.stdin = invocation.stdin
    launch.separate_stderr = True  # Or a warning could land in the middle of a line of JSON.
    policy.install += install.paths
    policy.protected += harness.project_settings


def _find_agent(executable: str, install_command: str, search_path: str) -> Install:
    install = find_install(executable, search_path)
    if install and not install.missing_interpreter:
        return install
    missing = install.missing_interpreter if install and install.missing_interpreter else executable
    message = f"'{missing}' is not on the scheduler's PATH ({search_path})."
    repair = install_command
    if which(missing, os.environ.get("PATH", "")):
        message += " It is on this shell's."
        repair = "routines daemon install  # or, with no service: routines daemon restart"
    elif not install:
        repair += "  # if it is installed, record your PATH with: routines daemon install"
    raise RoutinesError(message, repair, code="agent_not_installed")


def _last_report(node: Node, routine: Routine) -> str | None:
    run = runs.by_id(node.db, routine.last_success_id or "")
    return run_files.read_text(run_files.report_path(node.home, run)) if run else None


def _enclose(node: Node, routine: Routine, launch: Launch, policy: Policy) -> None:
    private = node.home.private_folder(routine.name)
    for folder in policy.folders:
        if folder != private and folder.resolve().is_relative_to(node.home.root):
            raise RoutinesError(
                f"A sandbox never shows {folder}, because it holds the files of Routines itself.",
                f"routines edit {routine.name} --cwd DIR",
                code="dir_forbidden",
            )
    program = which("bwrap", node.run_environment.get("PATH", os.defpath))
    if obstacle := bubblewrap.obstacle(program):
        raise ProblemError(obstacle)
    assert program
    launch.argv = bubblewrap.wrap(program, policy, launch.argv)
    launch.end_leftovers = True
