"""Changes to a YAML file that keep its comments, and every other value as it was typed."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

Value = str | bool | list[str] | None  # None removes the key.
Changes = Mapping[tuple[str, ...], Value]

_READS_AS_TEXT = re.compile(r"(?!(?i:true|false|yes|no|on|off|null|y|n)$)[A-Za-z/][\w./-]*")


class _EverythingIsText(VersionedResolver):
    @property
    def versioned_resolver(self) -> dict[Any, Any]:
        return {}


def apply_changes(text: str, changes: Changes) -> str:
    """`text` must be empty, or have been read as a mapping."""
    yaml = YAML(pure=True)
    yaml.Resolver = _EverythingIsText
    yaml.preserve_quotes = True
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    document = next(iter(yaml.load_all(text.replace("\r\n", "\n"))), None)
    output = io.StringIO()
    if not document:
        output.writelines(f"{line}\n" for line in text.splitlines() if line.startswith("#"))
        document = CommentedMap()
    for path, value in changes.items():
        _change(document, path, value)
    yaml.dump(document, output)
    return output.getvalue().replace("\n", "\r\n" if "\r\n" in text else "\n")


def change_list(text: str, key: str, old: Sequence[str], new: Sequence[str]) -> str:
    """Change a top-level list that holds `old`. With thousands of items a parse takes a second,
    so a list that still stands as it was written here is replaced as text.
    """

    def block(items: Sequence[str]) -> str:
        written = (
            item if _READS_AS_TEXT.fullmatch(item) else json.dumps(item, ensure_ascii=False)
            for item in items
        )
        return f"\n{key}:" + ("".join(f"\n  - {item}" for item in written) or " []") + "\n"

    if not text:
        return block(new)[1:]
    before, found, after = f"\n{text}".partition(block(old))
    return (before + block(new) + after)[1:] if found else apply_changes(text, {(key,): list(new)})


def _change(mapping: Any, path: tuple[str, ...], value: Value) -> None:
    key, rest = path[0], path[1:]
    if rest:
        if not isinstance(mapping.get(key), dict):
            mapping[key] = CommentedMap()
        _change(mapping[key], rest, value)
        if not mapping[key]:
            del mapping[key]
    elif value is None:
        mapping.pop(key, None)
    elif isinstance(value, list):
        _change_list(mapping, key, value)
    else:
        mapping[key] = _scalar(value)


def _change_list(mapping: Any, key: str, wanted: list[str]) -> None:
    # Edited in place, because comments belong to the items.
    if not (isinstance(mapping.get(key), list) and mapping[key] and wanted):
        mapping[key] = []
    items, keep = mapping[key], set(wanted)
    for index in reversed(range(len(items))):
        if items[index] not in keep:
            del items[index]
    present = set(items)
    items.extend(_scalar(item) for item in wanted if item not in present)


def _scalar(value: str | bool) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if _READS_AS_TEXT.fullmatch(value):
        return value
    if "\n" in value and value[0].isalnum() and value.replace("\n", "").isprintable():
        return LiteralScalarString(value)
    return DoubleQuotedScalarString(value)
