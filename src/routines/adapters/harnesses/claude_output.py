"""Claude Code, headless: how to read its JSON lines."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from routines.adapters.harnesses import Answer
from routines.model.errors import Problem
from routines.model.run import Usage

_Count = Annotated[int, msgspec.Meta(ge=0, lt=10**12)]
_Dollars = Annotated[float, msgspec.Meta(ge=0, lt=10**6)]


class _Tokens(msgspec.Struct):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count | None = None
    cache_creation_input_tokens: _Count | None = None


class _ModelTokens(msgspec.Struct, rename="camel"):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count | None = None
    cache_creation_input_tokens: _Count | None = None


class _Block(msgspec.Struct):
    type: str = ""
    text: str = ""
    name: str = ""
    input: dict[str, Any] = {}
    content: "str | list[_Block]" = ""
    is_error: bool | None = None


class _Message(msgspec.Struct):
    content: str | list[_Block] = ""


class _Event(msgspec.Struct):
    type: str = ""
    subtype: str = ""
    session_id: str | None = None
    model: str | None = None
    message: str | _Message = ""
    parent_tool_use_id: str | None = None
    error: Any = None
    error_status: int | None = None
    is_error: bool = False
    result: str | None = None
    api_error_status: int | None = None
    total_cost_usd: _Dollars | None = None
    usage: _Tokens | None = None
    model_usage: dict[str, _ModelTokens] = msgspec.field(default={}, name="modelUsage")

    def blocks(self, kind: str) -> list[_Block]:
        content = self.message.content if isinstance(self.message, _Message) else ""
        return [] if isinstance(content, str) else [b for b in content if b.type == kind]


_decode = msgspec.json.Decoder(_Event).decode


def _parse(line: bytes) -> _Event:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _Event()  # The log cap can cut a line in two.


def read_answer(lines: Iterable[bytes], routine_name: str) -> Answer:
    opening, result, last_text, api_error = _Event(), None, "", None
    for event in map(_parse, lines):
        if event.type == "result":
            result = event
        elif event.subtype == "init":
            opening = event
        elif event.type == "assistant" and event.error:
            api_error = str(event.error)
        elif event.type == "assistant" and not event.parent_tool_use_id:
            last_text = "\n".join(block.text for block in event.blocks("text")) or last_text
    usage = _usage(result, opening)
    if result is None:
        return Answer(last_text, usage, concluded=False)
    # Not `subtype`, which says "success" on API errors too.
    if result.is_error:
        return Answer(last_text, usage, True, _failure(result, api_error, routine_name))
    return Answer(result.result or "", usage, concluded=True)


def _usage(result: _Event | None, opening: _Event) -> Usage:
    if result is None:
        return Usage(model=opening.model, session_id=opening.session_id)
    # `modelUsage` counts subagents and side requests, which `usage` leaves out.
    parts: list[_Tokens | _ModelTokens] = [*result.model_usage.values()]
    parts = parts or ([result.usage] if result.usage else [])
    counts = [
        sum(getattr(part, field) or 0 for part in parts) if parts else None
        for field in _Tokens.__struct_fields__
    ]
    dollars = result.total_cost_usd
    return Usage(
        input_tokens=counts[0],
        output_tokens=counts[1],
        cache_read_tokens=counts[2],
        cache_write_tokens=counts[3],
        cost_microusd=None if dollars is None else round(dollars * 1_000_000),
        model=opening.model,
        session_id=result.session_id,
    )


def _failure(result: _Event, api_error: str | None, routine_name: str) -> Problem:
    message = (result.result or result.subtype).strip()[:500]
    if api_error == "authentication_failed" or result.api_error_status in (401, 403):
        repair = f"routines edit {routine_name} --env ANTHROPIC_API_KEY"
        return Problem("auth_failed", message, repair)
    if api_error == "rate_limit" or result.api_error_status == 429:
        return Problem("rate_limited", message)
    if api_error == "server_error":
        return Problem("model_unreachable", message)
    return Problem("agent_error", message)


def narrate(line: bytes) -> list[str]:
    event = _parse(line)
    if event.subtype == "api_retry":
        return [f"! retrying after an API error ({event.error_status or 'no connection'})"]
    if event.type == "assistant":
        said = [block.text for block in event.blocks("text")]
        calls = event.blocks("tool_use")
        return said + [
            f"> {call.name}: {_gist(next(iter(call.input.values()), ''))}" for call in calls
        ]
    return [
        f"  {'!' if block.is_error else '<'} {_gist(_text_of(block))}"
        for block in event.blocks("tool_result")
    ]


def _text_of(block: _Block) -> str:
    content = block.content
    return content if isinstance(content, str) else " ".join(part.text for part in content)


def _gist(value: object) -> str:
    text = " ".join(str(value)[:1000].split())
    return text if len(text) <= 160 else f"{text[:159]}…"
