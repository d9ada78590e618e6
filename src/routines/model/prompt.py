"""Prompt variables."""

import re
from collections.abc import Callable
from datetime import datetime

from routines.model.definition import Definition
from routines.model.errors import RoutinesError
from routines.model.instants import find_zone

BUILT_IN_VARIABLES = ("day", "date", "time", "job_name", "last_report")
VARIABLE_NAME = r"[\w-]+"
MAX_PROMPT_CHARACTERS = 4_000_000

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def expand_prompt(
    definition: Definition, zone_name: str, now: float, last_report: Callable[[], str | None]
) -> str:
    """Expand in one pass, so that text which a variable brings in is never expanded itself."""
    prompt = definition.prompt or ""
    reading = datetime.fromtimestamp(now, find_zone(zone_name))
    values = definition.variables | {
        "day": _WEEKDAYS[reading.weekday()],
        "date": f"{reading:%Y-%m-%d}",
        "time": f"{reading:%H:%M:%S}",
        "job_name": definition.name or "",
    }
    if "{last_report}" in prompt:
        values["last_report"] = last_report() or "(no previous report)"
    placeholder = re.compile(rf"\{{({VARIABLE_NAME})\}}")
    added = sum(len(values.get(name, "")) for name in placeholder.findall(prompt))
    if len(prompt) + added > MAX_PROMPT_CHARACTERS:
        raise RoutinesError(
            f"The prompt expands to more than {MAX_PROMPT_CHARACTERS:,} characters.",
            f"routines edit {definition.name}",
            code="prompt_too_long",
        )
    return placeholder.sub(lambda match: values.get(match[1], match[0]), prompt)
