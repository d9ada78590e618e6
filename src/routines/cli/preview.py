"""next."""

import click

from routines.cli import output
from routines.cli.common import json_option
from routines.model.instants import iso, local
from routines.usecases.preview import preview


@click.command(
    "next",
    epilog=output.examples(
        'routines next "0 9 * * mon-fri" --timezone Europe/Paris',
        'routines next "@every 90m" --count 10 --json',
    ),
)
@click.argument("expression", metavar="EXPR")
@click.option("--timezone", metavar="ZONE", help="An IANA name. By default the machine's.")
@click.option("--after", metavar="TIME", help="An ISO 8601 time to start from. By default now.")
@click.option("-n", "--count", type=click.IntRange(1, 10_000), default=3, help="How many fires.")
@json_option
def next_fires(
    expression: str, timezone: str | None, after: str | None, count: int, as_json: bool
) -> None:
    """Say a schedule in words, and when it would fire."""
    found = preview(expression, timezone, after, count)
    if as_json:
        output.emit_json([iso(slot) for slot in found.slots])
    else:
        output.say(f"{found.words} ({found.zone})")
        for slot in found.slots:
            output.say(f"  {local(slot, found.zone)}  {iso(slot)}")
    output.warn(*found.cautions)
