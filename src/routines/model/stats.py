"""Statistics from running totals, which pruning never touches."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

NO_DURATION = -1


class Tally(msgspec.Struct, frozen=True):
    """A routine's finished runs that share a status and a rounded duration."""

    status: str
    bucket_ms: int
    runs: int
    total_ms: int


class Stats(msgspec.Struct, rename="camel"):
    name: str
    count: int
    completed: int
    failed: int  # Timeouts included.
    timeout: int
    cancelled: int
    missed: int
    blocked: int
    skipped: int
    avg_ms: int | None
    p50: int | None
    p95: int | None


def duration_bucket(duration_ms: int | None) -> int:
    """Three significant digits: percentiles are within 0.5%, and totals stay small."""
    return NO_DURATION if duration_ms is None else round(duration_ms, 3 - len(str(duration_ms)))


def summarise(name: str, tallies: Sequence[Tally]) -> Stats:
    """`tallies` come in order of duration."""
    runs: Counter[str] = Counter()
    for tally in tallies:
        runs[tally.status] += tally.runs
    timed = [tally for tally in tallies if tally.bucket_ms != NO_DURATION]
    timed_runs = sum(tally.runs for tally in timed)
    return Stats(
        name=name,
        count=runs.total(),
        completed=runs["completed"],
        failed=runs["failed"] + runs["timeout"],
        timeout=runs["timeout"],
        cancelled=runs["cancelled"],
        missed=runs["missed"],
        blocked=runs["blocked"],
        skipped=runs["skipped"],
        avg_ms=round(sum(tally.total_ms for tally in timed) / timed_runs) if timed else None,
        p50=_at_rank(timed, math.ceil(timed_runs * 0.5)),
        p95=_at_rank(timed, math.ceil(timed_runs * 0.95)),
    )


def _at_rank(tallies: Sequence[Tally], rank: int) -> int | None:
    for tally in tallies:
        rank -= tally.runs
        if rank <= 0:
            return tally.bucket_ms
    return None
