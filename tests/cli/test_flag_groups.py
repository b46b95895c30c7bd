"""A group of flags reaches a command as one object."""

from dataclasses import dataclass
from typing import Annotated

import click
import pytest
from click.testing import CliRunner

from optstat.cli.flags.declaring import Argument, Option, call_with, parameters_of

from support import cli, report, row


@dataclass(frozen=True)
class Inner:
    depth: Annotated[int, Option("--depth", help="")] = 1


@dataclass(frozen=True)
class Outer:
    inner: Inner
    names: Annotated[list[str] | None, Option("--name", help="")] = None


def test_nested_groups_become_flags_in_their_order():
    calls = []

    def command(
        source: Annotated[str, Argument(metavar="IN", help="")],
        *,
        first: Annotated[bool, Option("--first", help="")] = False,
        outer: Outer,
        last: Annotated[int, Option("--last", help="")] = 0,
    ):
        calls.append((source, first, outer, last))

    app = click.Command(
        "c", params=parameters_of(command), callback=lambda **values: call_with(command, values)
    )
    assert [p.opts[0] for p in app.params[1:]] == [
        "--first",
        "--depth",
        "--name",
        "--last",
    ]
    CliRunner().invoke(app, ["in"])
    CliRunner().invoke(app, ["in", "--name=a", "--depth=3", "--name=b", "--last=7"])
    assert calls == [("in", False, Outer(Inner(1)), 0), ("in", False, Outer(Inner(3), ["a", "b"]), 7)]


def test_two_flags_of_one_name_are_refused():
    def command(depth: int, outer: Outer):
        pass

    with pytest.raises(ValueError, match="depth"):
        parameters_of(command)


def test_a_choice_may_be_typed_in_any_case():
    path = report("a.jsonl", row("f", n=1))
    assert cli("derive", path, "-e", "x=n+1", "--dialect=AMD", "--format=JSONL").lines[0]["x"] == 2
    assert cli("diff", path, path, "--format=choir").status == 2
