"""Commands whose help shows their flags in titled groups, and ends with examples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import click

Panels = dict[str, Sequence[click.Option]]


class Argument(click.Argument):
    def __init__(self, name: str, metavar: str, text: str, **settings: Any) -> None:
        super().__init__([name], metavar=metavar, **settings)
        self.text = text


class Command(click.Command):
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        panels: Panels,
        examples: Sequence[str],
    ) -> None:
        flags = [flag for own in panels.values() for flag in own]
        super().__init__(
            function.__name__,
            callback=function,
            params=[*arguments, *flags],
            help=function.__doc__,
            short_help=str(function.__doc__).partition(". ")[0].removesuffix(".") + ".",
            no_args_is_help=True,
        )
        self.arguments, self.panels, self.examples = arguments, panels, examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {"Arguments": [(str(own.metavar), own.text) for own in self.arguments]}
        for title, flags in self.panels.items():
            sections[title] = list(filter(None, (flag.get_help_record(ctx) for flag in flags)))
        for title, lines in sections.items():
            if lines:
                with formatter.section(title):
                    formatter.write_dl(lines)
        if self.examples:
            formatter.write("\nExamples:\n")
            formatter.write("".join(f"  astrosplit {line}\n" for line in self.examples))


def command(
    *arguments: Argument, panels: Panels, examples: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Command]:
    """The function gets every argument and flag as a keyword."""
    return lambda function: Command(function, arguments, panels, examples)


def value(names: str, metavar: str, text: str, **settings: Any) -> click.Option:
    """The first long name is that of the keyword."""
    return click.Option(names.split(), metavar=metavar, help=text, **settings)


def values(names: str, metavar: str, text: str, **settings: Any) -> click.Option:
    return value(names, metavar, f"{text} Repeatable.", multiple=True, **settings)


def switch(names: str, text: str) -> click.Option:
    return click.Option(names.split(), is_flag=True, help=text)
