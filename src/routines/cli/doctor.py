"""doctor."""

import sys

import click

from routines.cli import output
from routines.cli.common import json_option, optional_name_argument
from routines.usecases.doctor import diagnose
from routines.usecases.session import local_session


@click.command(epilog=output.examples("routines doctor", "routines doctor digest --json"))
@optional_name_argument
@click.option("--all", "everything", is_flag=True, help="Every routine, as with no name.")
@click.option(
    "--fix",
    is_flag=True,
    help="Create a missing folder, forget a usage limit, and disable names with no file.",
)
@json_option
def doctor(name: str | None, everything: bool, fix: bool, as_json: bool) -> None:
    """Check that routines could run on schedule.

    It tries each login with one small model call. The exit status is 1 if a routine could not run,
    or if a settings file is broken.
    """
    if name and everything:
        raise click.UsageError("Give a name or --all, not both.")
    diagnosis = diagnose(local_session(), name, fix=fix)
    if as_json:
        output.emit_json(diagnosis)
    else:
        for done in diagnosis.fixed:
            output.say(done)
        for result in diagnosis.results:
            if result.readiness:
                label = f"{result.name} is not ready ({result.readiness.code})"
                output.show_problem(result.readiness, label, err=False)
            else:
                output.say(
                    f"{result.name} is ready" + ("." if result.active else ", and disabled.")
                )
            output.warn(*(f"{result.name}: {warning}" for warning in result.warnings), err=False)
        if not diagnosis.results:
            output.say("There are no routines to check.")
        output.show_findings(diagnosis.problems, diagnosis.warnings)
    sys.exit(0 if diagnosis.ok else 1)
