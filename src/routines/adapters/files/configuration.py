"""Settings and enablement: `config.yml`, then the device manifest, then the environment.

Each file's last good reading is kept in `state/`. That spares most commands a YAML parser,
and carries the machine through a broken or half-saved edit.
"""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from routines.adapters import disk
from routines.adapters.home import Home
from routines.model.errors import FileError, Problem, ProblemError, RoutinesError
from routines.model.settings import Settings

MAX_FILE_BYTES = 8 * 1024 * 1024


class Configuration(msgspec.Struct):
    settings: Settings
    enabled: frozenset[str]
    problems: list[Problem]


class _Reading(msgspec.Struct):
    stamp: str = ""
    routines: tuple[str, ...] = ()
    settings: dict[str, dict[str, Any]] = {}  # Only those that the file states.
    problem: Problem | None = None


def load(home: Home, device: str) -> Configuration:
    shared = _remembered(home, home.config, _read_config)
    own = _remembered(home, home.manifest(device), _read_manifest)
    merged: dict[str, dict[str, Any]] = {}
    for layer in (shared.settings, own.settings, _from_variables(os.environ)):
        for section, values in layer.items():
            merged.setdefault(section, {}).update(values)
    return Configuration(
        msgspec.convert(merged, Settings),
        frozenset(own.routines),
        [reading.problem for reading in (shared, own) if reading.problem],
    )


def variable_for(section: str, key: str) -> str:
    return f"ROUTINES_{section}__{key}".upper()


def set_enabled(home: Home, device: str, names: Collection[str], enabled: bool) -> None:
    with disk.locked(home.state / "manifest.lock"):
        listed = set(_intact_manifest(home, device).routines)
        wanted = listed | set(names) if enabled else listed - set(names)
        if wanted != listed:
            _change_manifest(home, device, ("routines",), sorted(wanted))


def set_switch(home: Home, device: str, section: str, key: str, on: bool) -> None:
    variable = variable_for(section, key)
    if _from_variables(os.environ).get(section, {}).get(key, on) != on:
        raise RoutinesError(f"{variable} overrides this switch.", f"unset {variable}")
    with disk.locked(home.state / "manifest.lock"):
        _intact_manifest(home, device)
        _change_manifest(home, device, ("config", section, key), on)


def _intact_manifest(home: Home, device: str) -> _Reading:
    reading = _remembered(home, home.manifest(device), _read_manifest)
    if reading.problem:
        raise ProblemError(reading.problem)
    return reading


def _change_manifest(
    home: Home, device: str, key: tuple[str, ...], value: list[str] | bool
) -> None:
    from routines.adapters.files.yaml_writer import apply_changes

    path = home.manifest(device)
    text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    disk.replace_file(path, apply_changes(text, {key: value}).encode())


def _remembered(home: Home, path: Path, read: Callable[[Path], _Reading]) -> _Reading:
    try:
        status = path.stat()
    except FileNotFoundError:
        return _Reading()
    memory = home.state / "parsed" / f"{path.stem}.json"
    try:
        last = msgspec.json.decode(memory.read_bytes(), type=_Reading)
    except (FileNotFoundError, msgspec.DecodeError):
        last = _Reading()
    if last.stamp == disk.stamp(status):
        return last
    stamp = disk.stamp(status) if disk.is_settled(status) else ""
    try:
        reading = read(path)
    except FileError as error:
        reading = msgspec.structs.replace(last, problem=error.problem)
    reading.stamp = stamp
    with suppress(OSError):  # On a full disk, the next command parses again.
        disk.replace_file(memory, msgspec.json.encode(reading), durable=False)
    return reading


def _read_config(path: Path) -> _Reading:
    from routines.adapters.files.yaml_reader import Document, read_text
    from routines.model.setting_rules import stated_settings

    document = Document(read_text(path, MAX_FILE_BYTES), str(path))
    return _Reading(settings=document.build(stated_settings))


def _read_manifest(path: Path) -> _Reading:
    from routines.adapters.files.yaml_reader import Document, read_text
    from routines.model.setting_rules import stated_manifest

    document = Document(read_text(path, MAX_FILE_BYTES), str(path))
    if document.tree is None:
        raise FileError(
            str(path), 1, "The file is empty.", "To enable nothing, write: routines: []"
        )
    routines, settings = document.build(stated_manifest)
    return _Reading(routines=routines, settings=settings)


def _from_variables(environment: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    stated: dict[str, dict[str, Any]] = {}
    for name in environment:
        if name.startswith("ROUTINES_") and ("__" in name or name == "ROUTINES_DATABASE_URL"):
            from routines.model.setting_rules import stated_variable

            for section, values in stated_variable(name, environment[name]).items():
                stated.setdefault(section, {}).update(values)
    return stated
