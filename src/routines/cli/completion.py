"""completion."""

import click
from click.shell_completion import get_completion_class

from routines.cli import output


@click.command(
    epilog=output.examples(
        """echo 'eval "$(routines completion bash)"' >> ~/.bashrc""",
        """echo 'eval "$(routines completion zsh)"' >> ~/.zshrc""",
        "routines completion fish > ~/.config/fish/completions/routines.fish",
    )
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and names."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "routines", "_ROUTINES_COMPLETE").source())
