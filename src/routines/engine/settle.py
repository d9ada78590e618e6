"""Decide how a run went, from how its process ended and what it printed."""

import errno
import signal

import msgspec

from routines.adapters import disk, run_files
from routines.adapters.harnesses import harness_for
from routines.adapters.harnesses.output import Answer, Ending, Failure
from routines.adapters.harnesses.transcript import Transcript
from routines.adapters.home import Home
from routines.adapters.keeper.messages import Ended
from routines.adapters.store import credentials
from routines.adapters.store.database import Database
from routines.model.errors import Problem
from routines.model.run import Run, Status
from routines.model.units import DAY, format_duration

LONGEST_PARKING = 8 * DAY  # The longest usage window is a week.

_SENT_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
# How a shell, or the sandbox, reports it. Programs use the codes nearby for errors of their own.
_CHILD_WAS_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_COMMAND_NOT_FOUND = 127


def settle(home: Home, run: Run, ended: Ended | None, now: float, zone: str) -> Run:
    """`ended` is None when no keeper saw the end."""
    try:
        return _settle(home, run, ended, now, zone)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # The run stays open, and is settled once there is room.
        return run.end("failed", now, "output_unreadable", str(error))


def _settle(home: Home, run: Run, ended: Ended | None, now: float, zone: str) -> Run:
    run = msgspec.structs.replace(run, stored_bytes=ended.stored_bytes if ended else 0)
    answer = None
    if run.agent:
        ending = Ending(ended.at, zone, ended.exit_code) if ended else Ending(now, zone)
        answer = _read_answer(home, run, ending)
        run = _with_answer(run, answer)
    if run.stored_bytes:
        refused = run_files.read_text(run_files.path(home, run, run_files.REFUSED_HOSTS))
        run.refused_hosts = refused.strip() or None
    if answer or not ended:
        run.stored_bytes = run_files.size(home, run)
    if ended is None:
        if (scratch := home.scratch / run.id).exists():
            disk.remove_tree(scratch)  # It can hold a copy of a login.
        detail = "The machine restarted or Routines was killed, so the run's result is unknown."
        return run.end("failed", now, "interrupted", detail, f"routines run {run.routine_name}")
    if ended.spawn_error:
        run.started_at = run.deadline = None
    else:
        run.duration_ms = round(ended.seconds * 1000)
    if ended.exit_code is not None and ended.exit_code >= 0:
        run.exit_code = ended.exit_code
    status, problem = _verdict(home, run, ended, answer)
    sentences = [problem.message] if problem else []
    if ended.log_error:
        sentences.append(f"Some output could not be stored: {ended.log_error}.")
    if ended.set_aside:
        paths = ", ".join(ended.set_aside)
        sentences.append(f"Changes that could run later were set aside, as *.rejected-*: {paths}.")
    reason, repair = (problem.code, problem.repair) if problem else (None, None)
    return run.end(status, ended.at, reason, " ".join(sentences) or None, repair)


def note_credential(db: Database, run: Run, *, probe: bool = False) -> None:
    """Remember what the run has shown of its login, for the runs that follow."""
    learnt: dict[str, object] = {}
    if run.resets_at:
        learnt["parked_until"] = min(run.resets_at, (run.finished_at or 0) + LONGEST_PARKING)
    verdict = (
        "failed" if run.reason == "auth_failed" else "ok" if run.status == "completed" else None
    )
    if verdict or probe:
        learnt |= {
            "verdict": verdict or "unknown",
            "detail": run.detail,
            "checked_at": run.finished_at,
        }
    if learnt and run.credential:
        credentials.change(db, run.tenant, run.credential, **learnt)


def _read_answer(home: Home, run: Run, ending: Ending) -> Answer:
    output = run_files.path(home, run, run_files.STDOUT)
    ending.stderr = run_files.read_text(run_files.path(home, run, run_files.STDERR))
    ending.transcripts = run_files.transcripts(home, run)
    transcript = Transcript(run.harness)
    transcript.feed(output.read_bytes().split(b"\n") if output.exists() else [])
    answer = transcript.answer(ending)
    if answer.report.strip():
        disk.replace_file(run_files.report_path(home, run), answer.report.encode())
    return answer


def _with_answer(run: Run, answer: Answer) -> Run:
    return msgspec.structs.replace(
        run,
        **msgspec.structs.asdict(answer.usage),
        tool_calls=answer.tool_calls if run.harness else None,
        denials="\n".join(answer.denials) or None,
        resets_at=answer.failure and answer.failure.resets_at,
    )


def _agents_problem(run: Run, failure: Failure) -> Problem:
    repair = None
    if failure.code == "auth_failed" and run.harness:
        from routines.engine.launch.credentials import sign_in_command

        repair = sign_in_command(harness_for(run.harness), run.account, run.credential)
    return Problem(failure.code, failure.message, repair)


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
    if answer and answer.failure:
        return "failed", _agents_problem(run, answer.failure)
    if ended.stopped_for == "retries":
        return "failed", Problem("model_unreachable", "The model's API kept failing.")
    problem = _exit_problem(home, run, ended.exit_code or 0)
    if answer and not problem:
        problem = _silence_problem(answer)
    return ("failed" if problem else "completed"), problem


def _exit_problem(home: Home, run: Run, code: int) -> Problem | None:
    if code == 0:
        return None
    name = run.routine_name
    if -code in _SENT_FROM_OUTSIDE:
        detail = f"Killed by {signal.Signals(-code).name}, which Routines did not send."
        return Problem("interrupted", detail, f"routines run {name}")
    stream = run_files.STDERR if run.agent else run_files.STDOUT
    said = run_files.last_words(run_files.path(home, run, stream))
    how = f"Exit code {code}" if code > 0 else f"Ended by signal {-code}"
    if code in _CHILD_WAS_KILLED:
        how += f", which stands for {signal.Signals(code - 128).name}"
    detail = f"{how}: {said}" if said else f"{how}."
    if code in _CHILD_WAS_KILLED:
        return Problem("interrupted", detail, f"routines logs {name} --run {run.id}")
    if code == _COMMAND_NOT_FOUND:
        repair = (
            "Record your PATH with 'routines daemon install'. In a sandbox, a program in your "
            f"home also needs: routines edit {name} --allow-read-dir DIR"
        )
        return Problem("command_not_found", detail, repair)
    return Problem("nonzero_exit", detail, f"routines logs {name} --run {run.id}")


def _silence_problem(answer: Answer) -> Problem | None:
    if not answer.concluded:
        return Problem("no_result", "The agent exited without a result.")
    if not answer.report.strip():
        return Problem("empty_report", "The agent's answer was empty.")
    return None
