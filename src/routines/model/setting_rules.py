"""Checks on one source of settings. Each returns only what that source states."""

from typing import Any

import msgspec

from routines.model import schema
from routines.model.errors import FieldError, RoutinesError
from routines.model.settings import Settings
from routines.model.units import parse_size

Stated = dict[str, dict[str, Any]]


class _Manifest(msgspec.Struct):
    routines: tuple[str, ...] = ()
    config: Settings = Settings()


def stated_settings(tree: schema.Tree) -> Stated:
    return _check_sizes(schema.typed(tree, Settings, {"database_url"}), ())


def stated_manifest(tree: schema.Tree) -> tuple[tuple[str, ...], Stated]:
    manifest = schema.typed(tree, _Manifest, {"config.database_url"})
    return tuple(manifest.get("routines", ())), _check_sizes(
        manifest.get("config", {}), ("config",)
    )


def stated_variable(name: str, value: str) -> Stated:
    tree: schema.Tree = value
    for key in reversed(name.removeprefix("ROUTINES_").lower().split("__")):
        tree = {key: tree}
    try:
        return stated_settings(tree) if value else {}
    except FieldError as error:
        raise RoutinesError(f"The variable {name}: {error}", error.problem.repair) from None


def _check_sizes(stated: Stated, prefix: tuple[str, ...]) -> Stated:
    for key, text in stated.get("history", {}).items():
        try:
            if key.endswith("_size"):
                parse_size(text)
        except RoutinesError as error:
            raise FieldError((*prefix, "history", key), str(error), error.problem.repair) from None
    return stated
