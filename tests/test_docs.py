"""The manual names what the code has, and its examples are valid."""

import re
from pathlib import Path

import msgspec
import pytest
from support.box import ROOT

from routines.adapters.files import routine_files
from routines.model.definition import Definition
from routines.model.settings import Settings
from routines.model.timetable import parse_schedule


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def keys_of(record):
    for field in msgspec.structs.fields(record):
        if isinstance(field.default, msgspec.Struct):
            yield from (f"{field.encode_name}.{key}" for key in keys_of(type(field.default)))
        else:
            yield field.encode_name


@pytest.mark.parametrize(("record", "name"), [(Definition, "definitions"), (Settings, "daemon")])
def test_every_key_is_documented(record, name):
    assert [key for key in keys_of(record) if f"`{key}`" not in page(name)] == []


def test_the_example_definition_is_valid():
    (text,) = re.findall(r"```yaml\n(.*?)```", page("definitions"), re.DOTALL)
    assert routine_files.parse(text, Path("definitions.md"), "example").agent == "claude"


def test_the_example_schedules_are_valid():
    table = page("schedules").partition("| Schedule |")[2].partition("\n\n")[0]
    cells = " ".join(line.split("|")[1] for line in table.splitlines()[2:])
    described = [parse_schedule(text, "UTC").describe() for text in re.findall("`(.*?)`", cells)]
    assert len(described) > 10 and all(described)
