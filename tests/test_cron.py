import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.box import at

from routines.model.errors import RoutinesError
from routines.model.instants import iso
from routines.model.timetable import parse_schedule
from routines.usecases.preview import preview

CASES = json.loads((Path(__file__).parent / "data" / "cron.json").read_text())
CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("Antarctica/Troll", "2027-10-31T01:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
]
MINUTES = {"*": range(60), "*/20": (0, 20, 40), "0": (0,), "30": (30,), "10,45": (10, 45)}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0": (0,), "1": (1,), "2": (2,), "1-3": (1, 2, 3)}


def fires(expression, zone, after, count=3):
    return [iso(slot) for slot in preview(expression, zone, after, count).slots]


def field(low, high):
    number = st.integers(low, high)
    return st.one_of(
        st.just("*"),
        number.map(str),
        st.integers(1, high).map("*/{}".format),
        st.lists(number, min_size=2, max_size=2).map(lambda ends: "{}-{}".format(*sorted(ends))),
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["why"][:60])
def test_the_table_of_calendar_edges(case):
    if case.get("error"):
        with pytest.raises(RoutinesError) as refusal:
            fires(case["expr"], case["tz"], case["after"])
        assert refusal.value.problem.repair
    else:
        assert fires(case["expr"], case["tz"], case["after"]) == case["next"]


@given(
    st.tuples(field(0, 59), field(0, 59), field(0, 23), field(1, 28), field(1, 12), st.just("*")),
    st.booleans(),
    st.sampled_from(CLOCK_CHANGES),
    st.integers(-7200, 7200) | st.integers(-(10**8), 10**8),
)
def test_the_next_slot_is_always_strictly_later(fields, with_seconds, change, shift):
    cron = parse_schedule(" ".join(fields if with_seconds else fields[1:]), change[0])
    slots = [at(change[1]) + shift]
    for _ in range(4):
        slots.append(cron.next_after(slots[-1]))
    assert all(earlier < later for earlier, later in pairwise(slots))
    assert cron.next_after(slots[2] - 1) == slots[2]
    assert cron.latest(slots[1], slots[4] - 1) == slots[3]


@given(st.sampled_from(list(MINUTES)), st.sampled_from(list(HOURS)), st.sampled_from(CLOCK_CHANGES))
def test_slots_agree_with_a_cron_that_wakes_each_minute(minute, hour, change):
    def wall(instant):
        return datetime.fromtimestamp(instant, ZoneInfo(change[0])).replace(tzinfo=None)

    def matches(reading):
        return reading.minute in MINUTES[minute] and reading.hour in HOURS[hour]

    start, end = at(change[1]) - 86400, at(change[1]) + 86400
    expected, furthest = [], wall(start)
    for instant in range(start + 60, end, 60):
        newly_passed = []
        while furthest < wall(instant):
            furthest += timedelta(minutes=1)
            newly_passed.append(furthest)
        wildcard = "*" in minute + hour
        if matches(wall(instant)) if wildcard else any(map(matches, newly_passed)):
            expected.append(instant)
    cron, found = parse_schedule(f"{minute} {hour} * * *", change[0]), [start]
    while (slot := cron.next_after(found[-1])) < end:
        found.append(slot)
    assert found[1:] == expected


@given(st.lists(st.text("0123456789*/-,#LW?@SUNe ²", min_size=1, max_size=5), max_size=7))
def test_any_text_is_a_schedule_or_a_clear_refusal(fields):
    try:
        schedule = parse_schedule(" ".join(fields), "Europe/London")
    except RoutinesError as error:
        assert error.problem.repair
    else:
        assert schedule.describe()


def test_a_next_run_is_never_in_the_past_during_the_repeated_hour():
    assert fires("* * * * *", "America/New_York", "2027-11-07T06:30:15Z", 1) == [
        "2027-11-07T06:31:00Z"
    ]
    assert fires("30 1 * * *", "America/New_York", "2027-11-07T06:10Z", 1) == [
        "2027-11-08T06:30:00Z"
    ]


def test_a_fixed_time_with_seconds_also_runs_once_when_clocks_go_back():
    found = fires("15 30 1 * * *", "America/New_York", "2027-11-07T00:00Z", 2)
    assert found == ["2027-11-07T05:30:15Z", "2027-11-08T06:30:15Z"]


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [("1-5", "Mon Tue Wed Thu Fri"), ("0", "Sun " * 5), ("7", "Sun " * 5), ("SUN-SUN", "Sun " * 5)],
)
def test_numeric_weekdays_count_from_sunday(weekdays, expected):
    slots = preview(f"0 9 * * {weekdays}", "UTC", "2027-01-04", 5).slots
    assert [f"{datetime.fromtimestamp(slot, UTC):%a}" for slot in slots] == expected.split()


@pytest.mark.parametrize(
    ("day", "after", "expected"),
    [("1W", "2027-04-15", "2027-05-03"), ("31W", "2027-01-01", "2027-01-29")],
)
def test_the_nearest_weekday_stays_in_its_month(day, after, expected):
    assert fires(f"0 0 {day} * *", "UTC", after, 1) == [f"{expected}T00:00:00Z"]


def test_an_interval_counts_elapsed_time_across_a_clock_change():
    found = fires("@every 90m", "America/New_York", "2027-03-14T06:10:00Z", 2)
    assert found == ["2027-03-14T07:40:00Z", "2027-03-14T09:10:00Z"]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 9 * * mon-fri", "At 09:00 on Monday through Friday"),
        ("0 9 1-31 * 1", "At 09:00 every day"),
        ("0 0 31 * *", "At 00:00 on the 31st day of every month"),
        ("@EVERY 1h30m", "Every 1h30m"),
    ],
)
def test_a_schedule_in_words(expression, words):
    assert parse_schedule(expression, "UTC").describe() == words


def test_surprising_schedules_come_with_a_caution():
    assert "1-31/2" in parse_schedule("0 9 */2 * 1", "UTC").cautions()[0]
    assert "--at" in parse_schedule("0 14 29 7 *", "UTC").cautions()[0]
    assert parse_schedule("0 9 * * 1", "UTC").cautions() == []


def test_a_backwards_range_is_shown_the_right_way_round():
    with pytest.raises(RoutinesError) as refusal:
        parse_schedule("0 22-2 * * *", "UTC")
    assert "22-23,0-2" in refusal.value.problem.repair
