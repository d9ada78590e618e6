"""What a supervisor is asked to do. It holds no secret: those reach it in its environment."""

import sys

import msgspec

from routines.model.definition import Loop
from routines.model.sites import Site

PROXY_PORT = "{proxy_port}"  # In a sandbox's arguments, stands for the port that was chosen.
PROXY_VARIABLES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
)


class Network(msgspec.Struct):
    sites: list[Site]
    refusals_file: str
    inside_sandbox: bool  # Whether the proxy must listen on the sandbox's own loopback.


class Looping(msgspec.Struct):
    loop: Loop
    harness: str | None
    signal_file: str
    continuation: list[str]


class Supervision(msgspec.Struct):
    sandbox: list[str]
    argv: list[str]
    network: Network | None = None
    looping: Looping | None = None


def command_line(plan_file: str) -> list[str]:
    # Isolated, because its environment and directory are the run's.
    start = f"import sys; sys.path[:] = {sys.path!r}; from {__package__}.main import main; main()"
    return [sys.executable, "-I", "-c", start, plan_file]
