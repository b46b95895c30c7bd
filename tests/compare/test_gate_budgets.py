"""A budget bounds the whole total of one system."""

import json

import pytest

import optstat

from support import cli, declare, has, report, row, write

SIZE = declare("size", unit="bytes", better="lower")
TIME = declare("t", unit="ns", better="lower", noisy=True)


@pytest.mark.parametrize(
    "command", [("show", "b"), ("diff", "a", "b"), ("diff", "a", "b", "--by=name")], ids=str
)
def test_a_budget_covers_all_rows_of_the_head(command: tuple[str, ...]) -> None:
    """It may be reached, and a benchmark that only the head has counts in it."""
    report("a", SIZE, row("x", "benchmark", size=1000), row("gone", "benchmark", size=5000))
    report("b", SIZE, row("x", "benchmark", size=1000), row("new", "benchmark", size=24))
    assert cli(*command, "--max-value=size=1KiB").gate_line == "Gate passed."
    result = cli(*command, "--max-value=size=1023", "--format=json", "--top=0")
    gate = json.loads(result.out)["gate"]
    has(gate, passed=False, judged=2, unjudged=0)
    has(gate["failures"][0], kind="max-value", key=None, base=None, head=1024)
    assert result.status == 1


def test_a_budget_is_an_upper_bound_on_the_declared_total() -> None:
    """The direction does not matter, and a metric needs none."""
    for fields in ({"aggregate": "max"}, {"aggregate": "max", "better": "higher"}):
        report("a", declare("n", **fields), row("f", n=7), row("g", n=5))
        assert [cli("show", "a", f"--max-value=n={limit}").status for limit in (7, 6)] == [0, 1]
    for limit, cause in (
        ("n=5%", "amount"),
        ("n=5ms", "no known unit"),
        ("m=5", "no metric"),
        ("n", "AMOUNT"),
    ):
        cli("show", "a", f"--max-value={limit}").refuses(cause)
    cli("show", "a", "--max-value=n=5", "--match=zzz").refuses("matches no row")
    report("a", declare("n", aggregate=None), row("f", n=7))
    cli("show", "a", "--max-value=n=9").refuses("has no total")


@pytest.mark.parametrize(
    ("line", "reason"), [(",fail", "failed"), (",skipped", "skipped"), (",ok", "unmeasured")]
)
def test_a_total_that_lacks_a_row_fails(line: str, reason: str) -> None:
    """It fails although the base lacks the same row, unless the rule exempts that."""
    write("a.csv", f"name,size,status\nx,1,ok\ny,{line}\n")
    gate = optstat.gate(optstat.read("a.csv"), max_value={"size": 100})
    assert (gate.passed, gate.judged, gate.reasons) == (False, 1, {reason: 1})
    assert cli("diff", "a.csv", "a.csv", "--max-value=size=100").status == 1
    write("optstat.toml", '[[gate]]\nexcept = "^y$"\nmax-value.size = 100\n')
    assert cli("show", "a.csv").gate_line == "Gate passed."


def test_a_noisy_total_under_its_budget_may_be_unjudged() -> None:
    """One that is measured above it fails, however few the samples."""
    report("once", TIME, row("x", "benchmark", t=100))
    report("often", TIME, *(row("x", "benchmark", t=time) for time in (90, 95, 100, 105, 110)))

    def outcome(file: str, budget: int) -> tuple[bool, dict[str, int]]:
        """Return whether a report keeps a budget, and why rows were not judged."""
        gate = optstat.gate(optstat.read(file), max_value={"t": budget})
        return gate.passed, gate.reasons

    assert outcome("once", 99) == outcome("often", 99) == (False, {})
    assert outcome("once", 200) == (True, {"untested": 1})
    assert (outcome("often", 102), outcome("often", 200)) == ((True, {"inconclusive": 1}), (True, {}))
    assert cli("show", "once", "--max-value=t=200", "--strict").status == 1


def test_show_takes_only_the_budgets_of_a_file() -> None:
    """They hold whatever it shows, and the Run is stored even if they fail."""
    report("a", SIZE, row("f", size=10), row("g", size=10, ops=1))
    plain = cli("show", "a")
    for text in ('[[gate]]\nmax-each.other = "5%"\n', "[[gates]]\nmax-each.size = 1\n"):
        write("optstat.toml", text)
        assert cli("show", "a") == plain
    cli("show", "a", "--strict").refuses("no max-value rule")
    write("optstat.toml", "[[gates]]\nmax-value.size = 15\n")
    cli("show", "a").refuses("gates")
    write("optstat.toml", '[[gate]]\nmax-each.other = "5%"\nmax-value.size = 15\n')
    result = cli("show", "a", "--match=g", "--metric=ops", "--format=csv", "-o", "stored")
    assert result.status == 1 and "Gate failed: 1 value over the limit." in result.err
    assert cli("show", "a", "--format=markdown").out.startswith("**Gate failed**")
    assert not optstat.gate(optstat.read("stored"), config="optstat.toml").passed
    with pytest.raises(optstat.OptstatError, match="two systems"):
        optstat.gate(optstat.read("a"), max_each={"size": 1})


def test_replay_holds_one_system_or_the_heads_against_a_budget() -> None:
    """A module that does not compile leaves the total unknown."""
    write("src/f.c", "int f(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }")
    small, large, budget = "--with=small=gcc -Os", "--with=large=gcc -O3", "--max-value=code_bytes=50"
    systems = ([small], [large], [large, small], [small, large])
    assert [cli("replay", "src", *each, budget).status for each in systems] == [0, 1, 0, 1]
    write("src/broken.c", "int g(")
    result = cli("replay", "src", small, budget)
    assert result.status == 1 and "1 not judged (1 failed)" in result.out


def test_a_malformed_limit_is_told_what_is_wrong() -> None:
    """A budget is offered no share, and the library raises its own error."""
    report("a", SIZE, row("f", size=7))
    cli("show", "a", "--max-value=size=64KB").refuses("'KB'", "KiB (1,024 bytes) or kB (1,000 bytes)")
    cli("diff", "a", "a", "--max-each=size=5sec").refuses("'sec'", "ms")
    assert "%" not in cli("show", "a", "--max-value=size=-1").err
    comparison = optstat.diff(optstat.read("a"), optstat.read("a"))
    for wrong in (
        {"max_each": "size=10%"},
        {"max_total": ["size"]},
        {"max_value": {1: 2}},
        {"config": {"a": 1}},
    ):
        with pytest.raises(optstat.OptstatError, match=next(iter(wrong))):
            optstat.gate(comparison, **wrong)
    with pytest.raises(optstat.OptstatError, match="Comparisons"):
        optstat.gate(None, max_each={"size": 0})


def test_show_passes_over_a_discovered_budget_for_another_input() -> None:
    """A budget that the user asks for by a flag stays an error."""
    report("a", SIZE, row("f", size=7))
    for budget in ('max-value = { text_bytes = "64KiB" }', 'match = "zzz"\nmax-value = { size = 1 }'):
        write("optstat.toml", f"[[gate]]\n{budget}\n")
        result = cli("show", "a")
        assert result.status == 0 and "Gate" not in result.out and "a budget is not applied" in result.err
        assert "gate" not in cli("show", "a", "--format=json").json
        verdict = cli("show", "a", "--max-value=size=7").gate_line
        assert verdict == "Gate passed: 1 row judged; 1 budget not applied."
        assert cli("show", "a", "--max-value=size=6").status == 1
        for flag in ("--config=optstat.toml", "--strict", "--max-value=text_bytes=1"):
            assert cli("show", "a", flag).status == 2
        assert cli("diff", "a", "a").status == 2
