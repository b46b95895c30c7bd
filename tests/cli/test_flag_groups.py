"""A group of flags reaches a command as one object."""

from dataclasses import dataclass
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from optstat.cli.flags.groups import expand_groups

from support import cli, report, row


@dataclass(frozen=True)
class Inner:
    depth: Annotated[int, typer.Option("--depth")] = 1


@dataclass(frozen=True)
class Outer:
    inner: Inner
    names: Annotated[list[str] | None, typer.Option("--name")] = None


def test_nested_groups_become_flags_in_their_order():
    calls = []

    def command(source: str, *, first: bool = False, outer: Outer, last: int = 0):
        calls.append((source, first, outer, last))

    app = typer.Typer(add_completion=False)
    app.command()(expand_groups(command))
    assert [p.opts[0] for p in typer.main.get_command(app).params[1:]] == [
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
        expand_groups(command)


def test_a_choice_may_be_typed_in_any_case():
    path = report("a.jsonl", row("f", n=1))
    assert cli("derive", path, "-e", "x=n+1", "--dialect=AMD", "--format=JSONL").lines[0]["x"] == 2
    assert cli("diff", path, path, "--format=choir").status == 2
