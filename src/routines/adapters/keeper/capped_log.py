"""A log file of bounded size."""

import os

from routines.adapters.keeper.redaction import Redactor

_ROOM_FOR_NOTICE = 100


class CappedLog:
    """Keeps the start of the output, and its end, where results and errors are."""

    def __init__(self, path: str, limit: int, redactor: Redactor) -> None:
        self._path, self._redactor = path, redactor
        self._tail_limit = limit // 4
        self._head_room = limit - self._tail_limit - _ROOM_FOR_NOTICE
        self._tail = bytearray()
        self._dropped = 0
        self.stored = 0
        self.error: str | None = None

    def write(self, chunk: bytes) -> None:
        self._store(self._redactor.feed(chunk))

    def _store(self, chunk: bytes) -> None:
        head = chunk[: self._head_room]
        self._head_room -= len(head)
        self._append(head)
        self._tail += chunk[len(head) :]
        if (excess := len(self._tail) - self._tail_limit) > 0:
            self._dropped += excess
            del self._tail[:excess]

    def close(self) -> None:
        self._store(self._redactor.flush())
        if self._dropped:
            self._append(f"\n[routines: {self._dropped:,} bytes of output were dropped]\n".encode())
        self._append(bytes(self._tail))

    def _append(self, content: bytes) -> None:
        if not content:
            return
        try:
            if not self.stored:
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(self._path, "ab") as file:
                file.write(content)
            self.stored += len(content)
        except OSError as error:
            self.error = error.strerror  # The run goes on; its record says that output was lost.
