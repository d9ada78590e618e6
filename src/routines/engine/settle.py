"""Decide how a run went, from how its process ended and what it printed."""

import errno
import signal

import msgspec

from routines.adapters import run_files
from routines.adapters.disk import replace_file
from routines.adapters.harnesses import Answer, harness_for
from routines.adapters.home import Home
from routines.adapters.keeper.messages import Ended
from routines.model.errors import Problem
from routines.model.run import Run, Status
from routines.model.units import format_duration

_SENT_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_COMMAND_NOT_FOUND = 127


def settle(home: Home, run: Run, ended: Ended | None, now: float) -> Run:
    """`ended` is None when no keeper saw the end."""
    try:
        return _settle(home, run, ended, now)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # The run stays open, and is settled once there is room.
        return run.end("failed", now, "output_unreadable", str(error))


def _settle(home: Home, run: Run, ended: Ended | None, now: float) -> Run:
    run = msgspec.structs.replace(run, stored_bytes=ended.stored_bytes if ended else 0)
    answer = _read_answer(home, run) if run.agent else None
    if answer:
        run = msgspec.structs.replace(run, **msgspec.structs.asdict(answer.usage))
    if answer or not ended:
        run.stored_bytes = run_files.size(home, run)
    if ended is None:
        detail = "The machine restarted or Routines was killed, so the run's result is unknown."
        return run.end("failed", now, "interrupted", detail, f"routines run {run.routine_name}")
    if ended.spawn_error:
        run.started_at = run.deadline = None
    else:
        run.duration_ms = round(ended.seconds * 1000)
    if ended.exit_code is not None and ended.exit_code >= 0:
        run.exit_code = ended.exit_code
    status, problem = _verdict(home, run, ended, answer)
    lost = f"Some output could not be stored: {ended.log_error}." if ended.log_error else None
    if problem is None:
        return run.end(status, ended.at, detail=lost)
    detail = f"{problem.message} {lost}" if lost else problem.message
    return run.end(status, ended.at, problem.code, detail, problem.repair)


def _read_answer(home: Home, run: Run) -> Answer:
    output = run_files.path(home, run, run_files.STDOUT)
    lines = output.read_bytes().split(b"\n") if output.exists() else []
    answer = harness_for(run.agent or "").read_answer(lines, run.routine_name)
    if answer.report.strip():
        replace_file(run_files.report_path(home, run), answer.report.encode())
    return answer


def _verdict(
    home: Home, run: Run, ended: Ended, answer: Answer | None
) -> tuple[Status, Problem | None]:
    name = run.routine_name
    if ended.stopped_for == "timeout":
        limit = format_duration((run.deadline or 0) - (run.started_at or 0))
        detail = f"Stopped at its timeout of {limit}."
        return "timeout", Problem("timeout", detail, f"routines edit {name} --timeout DURATION")
    if ended.stopped_for == "cancel":
        return "cancelled", Problem("cancelled", "Cancelled while it ran.")
    if ended.stopped_for == "shutdown":
        detail = "Stopped by a shutdown or a logout."
        return "failed", Problem("interrupted", detail, f"routines run {name}")
    if ended.spawn_error:
        detail = f"The process could not start: {ended.spawn_error}."
        return "failed", Problem("spawn_failed", detail, f"routines doctor {name}")
    problem = (answer and answer.failure) or _exit_problem(home, run, ended.exit_code or 0)
    if answer and not problem:
        problem = _silence_problem(answer)
    return ("failed" if problem else "completed"), problem


def _exit_problem(home: Home, run: Run, code: int) -> Problem | None:
    if code == 0:
        return None
    name = run.routine_name
    # A shell, and the sandbox, report their child's death by a signal as 128 + its number.
    if (number := -code if code < 0 else code - 128) in _SENT_FROM_OUTSIDE:
        detail = f"Killed by {signal.Signals(number).name} from outside Routines."
        return Problem("interrupted", detail, f"routines run {name}")
    stream = run_files.STDERR if run.agent else run_files.STDOUT
    said = run_files.last_line(run_files.path(home, run, stream))
    how = f"Exit code {code}" if code > 0 else f"Ended by signal {-code}"
    detail = f"{how}: {said}" if said else f"{how}."
    if code == _COMMAND_NOT_FOUND:
        repair = "Use the program's full path, or record your PATH with: routines daemon install"
        return Problem("command_not_found", detail, repair)
    return Problem("nonzero_exit", detail, f"routines logs {name} --run {run.id}")


def _silence_problem(answer: Answer) -> Problem | None:
    if not answer.concluded:
        return Problem("no_result", "The agent exited without a result.")
    if not answer.report.strip():
        return Problem("empty_report", "The agent's answer was empty.")
    return None
