"""Managing bundles of secrets. Nothing here ever returns a value."""

import re

from routines.adapters import secrets
from routines.adapters.accounts import KEYS_BUNDLE
from routines.adapters.keeper.redaction import SHORTEST_SECRET
from routines.model.errors import RoutinesError, did_you_mean
from routines.model.field_rules import BUNDLE_PATTERN, check_env
from routines.model.schema import check_text
from routines.usecases.session import Session


def list_bundles(session: Session, only: str | None) -> dict[str, list[str]]:
    bundles = secrets.read(session.node.home)
    names = [_existing(bundles, only)] if only else sorted(bundles.keys() - {KEYS_BUNDLE})
    return {name: sorted(bundles[name]) for name in names}


def key_location(session: Session) -> str | None:
    return secrets.key_location(session.node.home)


def create(session: Session, bundle: str) -> bool:
    """False if it was there already."""
    _check_bundle(bundle)
    with secrets.changing(session.node.home) as bundles:
        is_new = bundle not in bundles
        bundles.setdefault(bundle, {})
    return is_new


def store(session: Session, bundle: str, key: str, value: str, *, rotate: bool) -> list[str]:
    """Adding never overwrites, and rotating never adds. Returns warnings."""
    _check_bundle(bundle)
    check_value(key, value)
    with secrets.changing(session.node.home) as bundles:
        if rotate and key not in bundles[_existing(bundles, bundle)]:
            fix = f"routines secrets add {bundle} {key}"
            raise RoutinesError(f"'{bundle}' has no {key}.", fix, code="not_found")
        if not rotate and key in bundles.setdefault(bundle, {}):
            fix = f"routines secrets rotate {bundle} {key}"
            raise RoutinesError(f"'{bundle}' already has {key}.", fix, code="exists")
        bundles[bundle][key] = value
    short = f"A value under {SHORTEST_SECRET} characters is not masked in logs."
    return [short] if len(value) < SHORTEST_SECRET else []


def remove(session: Session, bundle: str, key: str | None) -> list[str]:
    """Returns the routines that name what was removed."""
    with secrets.changing(session.node.home) as bundles:
        keys = bundles[_existing(bundles, bundle)]
        if key and key not in keys:
            fix = f"routines secrets list {bundle}"
            raise RoutinesError(f"'{bundle}' has no {key}.", fix, code="not_found")
        gone = {f"{bundle}.{each}" for each in ([key] if key else keys)} | {None if key else bundle}
        if key:
            del keys[key]
        else:
            del bundles[bundle]
    return [each.name for each in session.routines() if gone.intersection(each.definition.secrets)]


def check_value(key: str, value: str) -> None:
    check_env({key: check_text(value, (key,))}, ())
    if not value.strip():
        raise RoutinesError("The value is empty.", "Type it at the prompt, or pipe it in.")


def _check_bundle(name: str) -> None:
    if not re.fullmatch(BUNDLE_PATTERN, name):
        raise RoutinesError(
            f"'{name}' cannot be a bundle's name.", "Use letters, digits, '-' and '_'."
        )


def _existing(bundles: secrets.Bundles, name: str) -> str:
    _check_bundle(name)
    if name not in bundles:
        fix = (
            did_you_mean(name, bundles.keys() - {KEYS_BUNDLE}) or f"routines secrets create {name}"
        )
        raise RoutinesError(f"There is no bundle '{name}'.", fix, code="not_found")
    return name
