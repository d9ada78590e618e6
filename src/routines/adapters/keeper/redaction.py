"""Keeping secret values out of a stream, wherever its chunks happen to end."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote

MARK = b"[secret]"
# A shorter value, such as `true` or `80`, would take ordinary output with it.
SHORTEST_SECRET = 6
_LONGEST_HELD_LINE = 1 << 20


class Secrets:
    """Each value in the forms that it is likely to be printed in."""

    def __init__(self, values: Iterable[str]) -> None:
        self._forms: set[bytes] = set()
        self._pattern: re.Pattern[bytes] | None = None
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= 20]
            for text in (value, value.strip(), *lines):
                if len(text) >= SHORTEST_SECRET:
                    self._forms |= _forms_of(text)
        self._pattern = None

    def replace(self, content: bytes) -> bytes:
        return self._compiled().sub(MARK, content) if self._forms else content

    def safe_length(self, content: bytes) -> int:
        """How much of it cannot be the start of a secret whose rest is still to come."""
        cut = len(content)
        for form in self._forms:
            start = content.find(form[:1], max(len(content) - len(form) + 1, 0), cut)
            while start >= 0 and not form.startswith(content[start:]):
                start = content.find(form[:1], start + 1, cut)
            cut = cut if start < 0 else start
        if cut == len(content):
            return cut
        cut_through = (m.start() for m in self._compiled().finditer(content) if m.end() > cut)
        return min(cut, next(cut_through, cut))

    def _compiled(self) -> re.Pattern[bytes]:
        if self._pattern is None:
            longest_first = sorted(self._forms, key=len, reverse=True)
            self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))
        return self._pattern


class Redactor:
    """With a seam, it first joins the lines that carry one message, which can split a secret."""

    def __init__(self, secrets: Secrets, seam: tuple[str, str] | None = None) -> None:
        self._secrets, self._seam = secrets, seam
        self._open_line = self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        content = self._held + (self._join(chunk, *self._seam) if self._seam else chunk)
        cut = self._secrets.safe_length(content)
        self._held = content[cut:]
        return self._secrets.replace(content[:cut])

    def flush(self) -> bytes:
        return self._secrets.replace(self._held + self._open_line)

    def _join(self, chunk: bytes, seam: str, line_end: str) -> bytes:
        content = re.sub(seam.encode(), b"", self._open_line + chunk)
        cut = content.rfind(b"\n") + 1
        if content.endswith(line_end.encode(), 0, cut):
            cut = content.rfind(b"\n", 0, cut - 1) + 1
        cut = len(content) if len(content) - cut > _LONGEST_HELD_LINE else cut
        self._open_line = content[cut:]
        return content[:cut]


def _forms_of(text: str) -> set[bytes]:
    escaped = [json.dumps(text, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)]
    # An agent's JSON lines quote a tool's output, which may itself be JSON.
    twice = json.dumps(escaped[1], ensure_ascii=False)[1:-1]
    raw = text.encode(errors="replace")
    whole_groups = b64encode(raw[: len(raw) // 3 * 3])
    return {
        raw,
        whole_groups,
        *(each.encode(errors="replace") for each in (*escaped, twice, quote(raw, safe=""))),
    }
