"""Prints docs/commands.md, from the commands' own help."""

import inspect

import typer

from consistent_preproc.cli import _whole_app
from consistent_preproc.cli.help import COMMAND_GROUPS, in_groups

INTRODUCTION = """# Commands

```sh
consistent-preproc --help
```

This page is made from the commands' help. `verify-golden` is also a command of its own.
Sizes are written as HEIGHTxWIDTH. [Verdicts](verdicts.md) explains the exit statuses."""


def usage_of(parameter):
    words = (
        [*parameter.opts, *filter(None, [parameter.metavar])] if parameter.opts[0][0] == "-" else [parameter.metavar]
    )
    return " ".join(words).replace("|", ",")


def section(name, command):
    description, _, example = inspect.cleandoc(command.help).partition("\b\nExample:\n")
    yield from (f"## {name}", description.strip(), f"```shell\n{example.strip()}\n```")
    for title, parameters in in_groups(command.params).items():
        rows = [
            f"| `{usage_of(parameter)}` | {parameter.help}{' Required.' * parameter.required} |"
            for parameter in parameters
        ]
        yield "\n".join([f"| {title} | |", "|---|---|", *rows])


if __name__ == "__main__":
    commands = typer.main.get_command(_whole_app()).commands
    names = " ".join(COMMAND_GROUPS.values()).split()
    print(INTRODUCTION, *(part for name in names for part in section(name, commands[name])), sep="\n\n")
