"""The supervisor's process: start the run's command, once or in a loop, and exit as it did."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from routines.adapters.supervisor.network import Gateway
from routines.adapters.supervisor.plan import Supervision

_TRAILING_OUTPUT_SECONDS = 2


class Supervisor:
    def __init__(self, plan: Supervision) -> None:
        self._plan = plan
        self._gateway = Gateway(plan.network) if plan.network else None
        self._stopping = False
        # The keeper signals the whole tree. The proxy stays up while the run says its last words.
        signal.signal(signal.SIGTERM, self._note_stop)

    def _note_stop(self, *_: object) -> None:
        self._stopping = True

    def pause(self, seconds: float) -> bool:
        """Whether to go on. With no command running, TERM can simply end this process."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(0 if self._stopping else seconds)
        signal.signal(signal.SIGTERM, self._note_stop)
        return not self._stopping

    def invoke(
        self, arguments: list[str], env: dict[str, str], take: Callable[[bytes], None] | None
    ) -> int:
        def spawn(argv: list[str], more: dict[str, str], fds: list[int]) -> subprocess.Popen[bytes]:
            stdout = subprocess.PIPE if take else None
            variables = {**os.environ, **env, **more}
            return subprocess.Popen(
                argv, env=variables, stdout=stdout, pass_fds=fds, process_group=0
            )

        plan = self._plan
        if self._gateway:
            process = self._gateway.start(spawn, plan.sandbox, plan.argv + arguments)
        else:
            process = spawn(plan.sandbox + plan.argv + arguments, {}, [])
        copying = threading.Thread(target=_copy_output, args=(process, take), daemon=True)
        copying.start()
        code = process.wait()
        if plan.sandbox and not self._stopping:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # Its leftovers, as a keeper would.
        copying.join(_TRAILING_OUTPUT_SECONDS)
        return code if code >= 0 else 128 - code


def _copy_output(process: subprocess.Popen[bytes], take: Callable[[bytes], None] | None) -> None:
    if process.stdout and take:
        with process.stdout:
            while chunk := os.read(process.stdout.fileno(), 1 << 16):
                take(chunk)


def main() -> None:
    plan = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Supervision)
    supervisor = Supervisor(plan)
    if plan.looping:
        from routines.adapters.supervisor.loop import run_loop

        sys.exit(run_loop(plan.looping, supervisor.invoke, supervisor.pause))
    sys.exit(supervisor.invoke([], {}, None))
