"""start and stop: the scheduler's own switch, which leaves the daemon alone."""

import sys

import click

from routines.cli import output
from routines.cli.autostart import ensure_daemon
from routines.usecases import daemon_control
from routines.usecases.session import local_node


@click.command(epilog=output.examples("routines start"))
def start() -> None:
    """Switch the scheduler on, and start the daemon if allowed."""
    node = local_node()
    daemon_control.set_switch(node, "services", "scheduler", True)
    running = ensure_daemon(node)
    if not node.settings.scheduler.enabled:
        output.warn("The setting scheduler.enabled is false, so nothing will fire.")
    if not (running and node.settings.scheduling):
        sys.exit(1)
    output.say("The scheduler is on.")


@click.command(epilog=output.examples("routines stop"))
def stop() -> None:
    """Switch the scheduler off. The daemon and active runs go on.

    Slots that pass meanwhile count as missed, and are caught up after `routines start`.
    """
    daemon_control.set_switch(local_node(), "services", "scheduler", False)
    output.say("The scheduler is off. To switch it on: routines start")
