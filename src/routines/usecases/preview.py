"""When a schedule would fire."""

import time
from itertools import islice

import msgspec

from routines.adapters import machine
from routines.adapters.daemon import presence
from routines.adapters.home import Home
from routines.model.definition import Definition
from routines.model.errors import RoutinesError
from routines.model.instants import find_zone, parse_instant
from routines.model.timetable import Timetable, parse_schedule


class Preview(msgspec.Struct):
    words: str
    zone: str
    slots: list[int]
    cautions: list[str]


def preview(expression: str, timezone: str | None, after: str | None, count: int) -> Preview:
    zone = find_zone(timezone or zone_for_new_routine(Home.from_environment()))
    recurrence = parse_schedule(expression, zone.key)
    timetable = Timetable(Definition(schedule=expression), zone.key)
    first = timetable.next_after(parse_instant(after, zone) if after else time.time())
    if first is None:
        raise RoutinesError(f"The schedule '{expression}' never fires again in {zone.key}.")
    slots = list(islice(timetable.slots_from(first), count))
    return Preview(recurrence.describe(), zone.key, slots, recurrence.cautions())


def zone_for_new_routine(home: Home) -> str:
    """The caller's own TZ, if they have set one; otherwise the scheduler's."""
    return machine.zone_name() if machine.zone_is_overridden() else presence.scheduler_zone(home)
