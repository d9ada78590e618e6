"""An engine's handle on the keeper that it started."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from routines.adapters import mailbox
from routines.adapters.home import Home
from routines.adapters.keeper.journal import journal_path, mailbox_path
from routines.adapters.keeper.messages import Launch

MAX_JOURNAL_BYTES = 4 * 1024 * 1024

_encode_lines = msgspec.json.Encoder().encode_lines


class KeeperClient:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self.name = os.urandom(6).hex()
        self._journal = journal_path(home.keepers, self.name)
        # Opened here, so that the keeper counts as alive before any run names it.
        inbox = mailbox.open_mailbox(mailbox_path(home.keepers, self.name))
        request_reader, requests = os.pipe()
        self.news, news_writer = os.pipe()
        self._requests = os.fdopen(requests, "wb")
        try:
            self._journal.touch()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__, str(home.root), self.name, str(inbox)],
                stdin=request_reader,
                stdout=news_writer,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                pass_fds=[inbox],
                start_new_session=True,
            )
        except OSError:
            self.release()
            raise
        finally:
            for descriptor in (inbox, request_reader, news_writer):
                os.close(descriptor)

    @property
    def exited(self) -> bool:
        return self._process.poll() is not None

    @property
    def usable(self) -> bool:
        """A keeper with a long journal is replaced, which keeps journals bounded."""
        try:
            return not self.exited and self._journal.stat().st_size < MAX_JOURNAL_BYTES
        except FileNotFoundError:
            return False

    def send(self, launches: Sequence[Launch]) -> None:
        # If the keeper has died, the reaper records these runs as interrupted.
        with suppress(BrokenPipeError):
            self._requests.write(_encode_lines(launches))
            self._requests.flush()

    def clear_news(self) -> bool:
        """Call when `news` is readable. False once the keeper has gone."""
        return bool(os.read(self.news, 4096))

    def release(self) -> None:
        """The keeper finishes its runs, then exits."""
        with suppress(BrokenPipeError):
            self._requests.close()
        os.close(self.news)
