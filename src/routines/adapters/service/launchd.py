"""A launchd user agent."""

import os
import plistlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from routines.adapters.service.control import call


class Launchd:
    def __init__(self, name: str) -> None:
        self._label = f"local.{name}"
        self._domain = f"gui/{os.getuid()}"
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"

    def render(self, argv: Sequence[str], environment: Mapping[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": self._label,
                "ProgramArguments": list(argv),
                "EnvironmentVariables": dict(environment),
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "AbandonProcessGroup": True,  # Runs outlive the daemon.
            }
        )

    def register(self) -> None:
        self.unregister()  # launchd keeps the old definition until it is booted out.
        call("launchctl", "bootstrap", self._domain, str(self.file))

    def unregister(self) -> None:
        call("launchctl", "bootout", f"{self._domain}/{self._label}", check=False)

    def start(self) -> None:
        call("launchctl", "kickstart", f"{self._domain}/{self._label}")

    def cautions(self) -> list[str]:
        return []
