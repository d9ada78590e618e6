"""A systemd user unit."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from routines.adapters.service.control import call

_UNIT = """\
[Unit]
Description=Routines daemon

[Service]
ExecStart={command}
{environment}
Restart=on-failure
RestartSec=5
# Runs outlive the daemon, and the next one adopts them.
KillMode=process
# One run's appetite for memory must not stop the daemon.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "%": "%%"})


class Systemd:
    def __init__(self, name: str) -> None:
        self._unit = f"{name}.service"
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = config / "systemd" / "user" / self._unit

    def render(self, argv: Sequence[str], environment: Mapping[str, str]) -> bytes:
        # $ is expanded in a command's arguments, but not in its program or in Environment=.
        words = [argv[0], *(word.replace("$", "$$") for word in argv[1:])]
        lines = (f"Environment={_quote(f'{k}={v}')}" for k, v in sorted(environment.items()))
        return os.fsencode(
            _UNIT.format(command=" ".join(map(_quote, words)), environment="\n".join(lines))
        )

    def register(self) -> None:
        call("systemctl", "--user", "daemon-reload")
        call("systemctl", "--user", "enable", self._unit)

    def unregister(self) -> None:
        call("systemctl", "--user", "disable", "--now", self._unit)

    def start(self) -> None:
        call("systemctl", "--user", "start", self._unit)

    def cautions(self) -> list[str]:
        user = str(os.getuid())
        if "Linger=yes" in call("loginctl", "show-user", user, "--property=Linger", check=False):
            return []
        return ["The service runs only while you are logged in. For always: loginctl enable-linger"]


def _quote(word: str) -> str:
    return f'"{word.translate(_ESCAPES)}"'
