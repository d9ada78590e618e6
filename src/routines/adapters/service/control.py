"""Calling a service manager's own command."""

import subprocess

from routines.model.errors import RoutinesError


def call(*argv: str, check: bool = True) -> str:
    try:
        result = subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=60)
        failure = (result.stderr.strip() or "no reason given") if result.returncode else None
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = str(error)
    if failure is None:
        return result.stdout
    if not check:
        return ""
    raise RoutinesError(
        f"'{' '.join(argv)}' failed: {failure}",
        "Run this from a login session. With no service manager, have your own supervisor run "
        "'routines daemon run'.",
        code="service_failed",
    )
