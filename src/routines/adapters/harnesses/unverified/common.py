"""What these CLIs have in common."""

from collections.abc import Mapping

import msgspec

from routines.adapters.harnesses.base import Harness, Task, inert_prompt
from routines.adapters.harnesses.output import Answer, Ending, Failure, Reader, from_stderr
from routines.model.field_rules import MAX_ARGUMENT_BYTES
from routines.model.run import Usage
from routines.model.tools import EDITING, WEB, ToolRule


class Unverified(Harness):
    verified = False
    counts_tokens = False
    can_deny_all_tools = False

    def refuse(self, task: Task, *keys: str) -> None:
        """Raises if the task sets one of these keys, which the CLI has no way to honour."""
        self.refuse_options(task)
        is_set = {
            "resume": task.resume,
            "mcpServers": task.servers,
            "allow.tools": task.tools is not None,
            "allow.sites": task.limited_network,
        }
        for key in keys:
            if is_set[key]:
                raise self.cannot(f"honour '{key}'")

    def refuse_edit_mode(self, task: Task) -> None:
        if task.mode == "edit":
            raise self.cannot("edit without a shell", "Use mode 'auto', or another agent.")

    def permitted(self, task: Task) -> list[ToolRule] | None:
        """The tools that the task lists, or else those of its mode. None is every tool."""
        if task.tools is None:
            return task.permitted and [rule for rule in task.permitted if not rule.mcp]
        unguarded_plan = task.mode == "plan" and not task.sandboxed
        for rule in task.tools:
            if (unguarded_plan and rule.tool in ("Bash", *EDITING)) or (
                task.mode == "edit" and rule == ToolRule("Bash")
            ):
                fix = "Remove it from 'allow.tools', or use mode 'auto'."
                raise self.cannot(f"keep to mode '{task.mode}' with the tool '{rule}'", fix)
        tools_left = [
            rule for rule in task.tools if not (task.limited_network and rule.tool in WEB)
        ]
        if not tools_left and not self.can_deny_all_tools:
            raise self.cannot("run with no tools", "Add Read to 'allow.tools'.")
        return tools_left

    def own_names(self, rule: ToolRule, names: Mapping[str, str]) -> str:
        if rule.scope or rule.tool not in names:
            fix = f"It takes {', '.join(names)}, without scopes."
            raise self.cannot(f"be held to the tool '{rule}'", fix)
        return names[rule.tool]

    def prompt_argument(self, task: Task) -> str:
        prompt = inert_prompt(task.prompt)
        if len(prompt.encode(errors="replace")) > MAX_ARGUMENT_BYTES or "\0" in prompt:
            raise self.cannot(
                f"take a prompt of over {MAX_ARGUMENT_BYTES:,} bytes, or with a NUL in it",
                "Put the text in a file, and name that file in the prompt.",
            )
        # It would pass for a flag, or, if it is one word, for a subcommand.
        return f"Task:\n{prompt}" if prompt.startswith("-") or " " not in prompt else prompt


class EventReader(Reader):
    """`feed` fills in these fields."""

    def __init__(self) -> None:
        self.report = ""
        self.usage = Usage()
        self.concluded = False
        self.failure: Failure | None = None

    def note_session(self, session_id: str | None, model: str | None = None) -> None:
        self.usage = msgspec.structs.replace(
            self.usage,
            session_id=session_id or self.usage.session_id,
            model=model or self.usage.model,
        )

    def answer(self, ending: Ending) -> Answer:
        return Answer(self.report, self.usage, self.concluded, self.failure or from_stderr(ending))


def extra_folders(task: Task) -> list[str]:
    return [f"--add-dir={folder}" for folder in task.folders[1:]]
