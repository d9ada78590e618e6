"""The rules that a definition must meet before it is stored."""

import re
from collections.abc import Callable

import msgspec

from routines.model import instants, schema
from routines.model.definition import Definition
from routines.model.errors import FieldError, RoutinesError, did_you_mean
from routines.model.prompt import BUILT_IN_VARIABLES, VARIABLE_NAME
from routines.model.timetable import parse_schedule
from routines.model.units import WEEK, parse_duration

AGENTS = ("claude",)
MAX_NAME_BYTES = 100
MAX_ARGUMENT_BYTES = 100_000  # Linux refuses one argument or variable over 128 KiB.

# Refused by name, because a file that uses one expects it to have an effect.
UNAVAILABLE_KEYS = frozenset(
    {
        *("account", "after", "allow.sites", "budget", "deliver", "devices", "expect", "github"),
        *("host", "jitter", "loop", "notify", "pauseAfter", "ping", "project", "projects"),
        *("remoteCwd", "repo", "resume", "retry", "secrets", "source", "strategy", "trigger"),
        *("verify", "version", "when", "whenChanged", "workflow"),
    }
)


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]*", name) or len(name.encode()) > MAX_NAME_BYTES:
        raise FieldError(
            ("name",),
            f"'{name}' cannot be a routine's name.",
            f"Use up to {MAX_NAME_BYTES} letters, digits, '-', '_' and '.', with no spaces.",
        )
    return name


def build_definition(tree: schema.Tree, name: str) -> Definition:
    stated = msgspec.convert(schema.typed(tree, Definition, UNAVAILABLE_KEYS), Definition)
    if stated.name not in (None, check_name(name)):
        raise FieldError(
            ("name",),
            f"The name '{stated.name}' differs from the file's name, '{name}'.",
            f"Write 'name: {name}', or rename the file.",
        )
    allow = tree.get("allow") if isinstance(tree, dict) else None
    if isinstance(allow, dict) and schema.is_blank(allow.get("tools", [])):
        raise FieldError(
            ("allow", "tools"),
            "'allow.tools' has no value, which could mean all tools or none.",
            "List the tools, write [] for none, or remove the key for all.",
        )
    agent = stated.agent and stated.agent.strip().lower()
    definition = msgspec.structs.replace(stated, name=name, agent=agent)
    _check_body(definition)
    _check_timing(definition)
    _check_surroundings(definition)
    return definition


def _check_body(definition: Definition) -> None:
    if definition.command and definition.agent:
        raise FieldError(("agent",), "A routine has 'command' or 'agent', not both.", "Remove one.")
    if definition.command:
        _check_command(definition)
    elif definition.agent:
        _check_agent(definition, definition.agent)
    else:
        raise FieldError(
            (), "The routine has nothing to run.", "Give it 'command', or 'agent' with 'prompt'."
        )


def _check_command(definition: Definition) -> None:
    _check_length(("command",), definition.command or "")
    for_agents = {
        ("prompt",): definition.prompt,
        ("variables",): definition.variables,
        ("mode",): definition.mode != "auto",
        ("effort",): definition.effort not in ("auto", "default"),
        ("config",): definition.config.model or definition.config.reasoning,
        ("allow", "tools"): definition.allow.tools is not None,
    }
    for path, is_set in for_agents.items():
        if is_set:
            raise FieldError(
                path, f"'{schema.dotted(path)}' has no effect on a command.", "Remove the key."
            )
    if definition.allow.dirs and not definition.sandboxed:
        raise FieldError(
            ("allow", "dirs"),
            "'allow.dirs' has no effect on a command outside the sandbox.",
            "Add 'sandbox: true', or remove the key.",
        )


def _check_agent(definition: Definition, agent: str) -> None:
    if agent not in AGENTS:
        raise FieldError(
            ("agent",),
            f"The agent '{agent}' is not available in this version.",
            did_you_mean(agent, AGENTS) or f"Use one of: {', '.join(AGENTS)}.",
        )
    if not definition.prompt:
        raise FieldError(("agent",), "An agent needs a prompt.", "Add 'prompt'.")
    if definition.config.reasoning and definition.effort not in ("auto", "default"):
        raise FieldError(
            ("config", "reasoning"), "'config.reasoning' and 'effort' are one setting.", "Keep one."
        )
    for name in definition.variables:
        if name in BUILT_IN_VARIABLES or not re.fullmatch(VARIABLE_NAME, name):
            raise FieldError(
                ("variables", name),
                f"'{name}' cannot be a variable's name.",
                f"Use letters, digits, '-' and '_', and none of: {', '.join(BUILT_IN_VARIABLES)}.",
            )
    for index, tool in enumerate(definition.allow.tools or ()):
        if not re.fullmatch(r"\w[\w*-]*(\([^()\n]+\))?", tool):
            raise FieldError(
                ("allow", "tools", index),
                f"'{tool}' is not one tool.",
                "Give one a list item, such as Read or Bash(git *).",
            )


def _check_timing(definition: Definition) -> None:
    utc = instants.find_zone("UTC")
    parsers: dict[str, tuple[str | None, Callable[[str], object]]] = {
        "timezone": (definition.timezone, instants.find_zone),
        "schedule": (definition.schedule, lambda text: parse_schedule(text, "UTC")),
        "at": (definition.at, lambda text: instants.parse_instant(text, utc)),
        "endAt": (definition.end_at, lambda text: instants.parse_instant(text, utc)),
        "createdAt": (definition.created_at, lambda text: instants.parse_instant(text, utc)),
        "grace": (definition.grace, parse_duration),
        "timeout": (definition.timeout, parse_duration),
    }
    for key, (text, parse) in parsers.items():
        try:
            if text is not None:
                parse(text)
        except RoutinesError as error:
            raise FieldError((key,), f"{key}: {error}", error.problem.repair) from None
    if parse_duration(definition.timeout) > WEEK:
        raise FieldError(("timeout",), "The timeout is too long.", "Use 1w or less.")
    if definition.schedule and definition.at:
        raise FieldError(("at",), "A routine has 'schedule' or 'at', not both.", "Remove one.")
    for_schedules = {
        "runOnce": definition.run_once,
        "endAt": definition.end_at,
        "grace": definition.grace,
    }
    for key, is_set in for_schedules.items():
        if is_set and not definition.scheduled:
            raise FieldError(
                (key,), f"'{key}' has no effect without a schedule.", "Add one, or remove the key."
            )


def _check_surroundings(definition: Definition) -> None:
    for name, value in definition.env.items():
        path = ("env", name)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise FieldError(
                path, f"'{name}' cannot be a variable's name.", "Use letters, digits and '_'."
            )
        if name in ("ROUTINES_NAME", "ROUTINES_RUN_ID", "ROUTINES_SCHEDULED_FOR"):
            raise FieldError(path, f"{name} is set for each run.", "Remove it from 'env'.")
        _check_length(path, value)
    for index, folder in enumerate(definition.allow.dirs):
        if not folder.strip():
            raise FieldError(("allow", "dirs", index), "A directory is blank.", "Remove the item.")


def _check_length(path: tuple[str, ...], text: str) -> None:
    if len(text.encode()) > MAX_ARGUMENT_BYTES:
        raise FieldError(
            path,
            f"'{schema.dotted(path)}' is longer than {MAX_ARGUMENT_BYTES:,} bytes.",
            "Move the text into a file of its own.",
        )
