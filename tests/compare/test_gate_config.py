"""Nothing weakens a rule in silence: neither a slip in its file, nor an option that chooses what is shown."""

import json

import pytest

import optstat

from support import cli, declare, has, report, row, write

RULE = 'max-each = { size = "5%" }\n'


@pytest.fixture(autouse=True)
def sides() -> None:
    """Write two reports in which `parse` doubles, and `emit` in the same module makes up for it."""
    write(".git/HEAD", "")
    for file, sizes in (("a", {"parse": 100, "emit": 200}), ("b", {"parse": 200, "emit": 100})):
        functions = (row(name, key={"module": "m"}, size=size, ops=1) for name, size in sizes.items())
        whole = {"table": "module", "key": {"module": "m"}, "values": {"file": sizes["parse"]}}
        report(file, *(declare(name, better="lower") for name in ("size", "ops", "file")), *functions, whole)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "module"},
        {"by": "name", "metrics": "ops"},
        {"match": "emit"},
        {"match": "nothing"},
        {"metrics": "ops"},
        {"tables": "module"},
        {"tables": "module", "by": "module", "match": "m"},
    ],
    ids=str,
)
def test_the_rules_of_a_file_hold_on_all_rows(options: dict[str, str]) -> None:
    """The command and the library agree, whatever the diff shows."""
    write("optstat.toml", f"[[gate]]\n{RULE}max-total.file = 1\n")
    flags = [f"--{name.removesuffix('s')}={value}" for name, value in options.items()]
    printed = json.loads(cli("diff", "a", "b", *flags, "--top=0", "--format=json").out)["gate"]
    gate = optstat.gate(optstat.diff(optstat.read("a"), optstat.read("b"), **options), config="optstat.toml")
    keys = [None, {"module": "m", "name": "parse"}]
    assert [entry["key"] for entry in printed["failures"]] == [entry.key for entry in gate.failures] == keys
    has(printed, judged=3, unjudged=0, left_out=0, grouped_by=[])


def test_the_rules_of_a_file_hold_on_whole_kernels_under_by_device() -> None:
    """The reader splits a kernel for that option, and here it moves to another device as it slows down."""
    for file, device, duration in (("a.json", 0, 10), ("b.json", 1, 50)):
        launches = [("moved", device, duration), ("stays", 0, 10)] * 10
        events = [
            {"ph": "X", "cat": "kernel", "name": name, "pid": on, "tid": 1, "ts": 100 * n, "dur": time}
            | {"args": {"device": on}}
            for n, (name, on, time) in enumerate(launches, 1)
        ]
        write(file, json.dumps({"traceEvents": events}))
    write("optstat.toml", '[[gate]]\nmax-each.duration_ns = "20%"\n')
    assert cli("diff", "a.json", "b.json", "--by=device").gate_line == "Gate failed: 1 value over the limit."


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        (["--by=module", "--max-each=size=5%"], "1 row judged; rows are grouped by module."),
        (["--match=emit", "--max-each=size=5%"], "1 row judged; 1 left out by --match."),
        (["--match=emit", "--max-value=size=100"], "1 row judged; 1 left out by --match."),
        (["--by=name", "--max-total=*=5%"], "grouped by name, 1 left out by --match or --by."),
    ],
)
def test_flags_follow_the_selection_and_say_so(flags: list[str], ending: str) -> None:
    """The user chose those rows, so even a strict gate passes."""
    result = cli("diff", "a", "b", *flags, "--strict")
    assert result.status == 0 and result.gate_line.endswith(ending)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        *(
            ("pyproject.toml", f"[[{header}]]\n{RULE}")
            for header in (
                *("optstat.gate", "tools.optstat.gate", "tool.opstat.gate", "tool.optsat.gate", "tool.gate"),
                *("tool.OptStat.gate", "Tool.optstat.gate", "tool.opt-stat.gate", "tool.optstat.gates"),
                *(
                    "tool.optstat-gate",
                    '"tool.optstat.gate"',
                    "gates",
                    "tool.optstat.Gate",
                    "tol.optstat.gate",
                ),
                "tool.otpstat.gate",
            )
        ),
        ("pyproject.toml", f"[tool.optstat]\n{RULE}"),
        ("pyproject.toml", f"[optstat]\n{RULE}"),
        ("pyproject.toml", "[[tool.OPTSTAT.gate]]\nMAX_EACH.size = 1\n"),
        *(
            ("optstat.toml", f"[[{header}]]\n{RULE}")
            for header in (
                "tool.gate",
                "optstat.gate",
                "gates",
                "Gate",
                "tool.opstat.gate",
                "tool.other.gate",
            )
        ),
        ("optstat.toml", RULE),
        *(("optstat.toml", f"[[gate]]\n{RULE}{line}\n") for line in ("Strict = true", 'strict = "yes"')),
        *(("optstat.toml", f"[[gate]]\n{key}.size = 1\n") for key in ("Max-Each", "max_value", "maxeach")),
        *(
            (file, f"[[gate]]\n{RULE}")
            for file in (".optstat.toml", "Optstat.toml", "opstat.toml", "optstat.tml", "optstat.toml.txt")
        ),
        (".optstatrc", f"[[gate]]\n{RULE}"),
        ("optstat.yaml", "gate:\n  - max-each: {size: 5%}\n"),
    ],
)
def test_a_near_miss_is_an_error(file: str, text: str) -> None:
    """The error names the file, and --no-config gets past it."""
    write(file, text)
    cli("diff", "a", "b").refuses(file)
    assert cli("diff", "a", "b", "--no-config").status == 0


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", '[project]\nname = "optstat"\nscripts = { optstat = "optstat.cli:main" }\n'),
        ("pyproject.toml", '[tool.poetry.dependencies]\noptstat = { version = "1" }\n'),
        (
            "pyproject.toml",
            '[dependency-groups]\noptstat = ["optstat"]\n[tool.uv.sources.optstat]\ngit = "x"\n',
        ),
        (
            "pyproject.toml",
            "[[tool.quality.gate]]\nmax-total = 5\n[tool.pylint]\nmax_value = 3\nstrict = true\n",
        ),
        ("pyproject.toml", "[tool.optuna]\nmax-total = 5\n[tool.optstat_plugin]\ncolour = true\n"),
        ("optstat-ci.toml", f"[[gate]]\n{RULE}"),
        ("optstat.txt", "parse  size  100  200  --max-each size=5%\nGate failed.\n"),
    ],
)
def test_what_belongs_to_others_is_left_alone(file: str, text: str) -> None:
    """There is no gate, and nothing is said of one."""
    write(file, text)
    result = cli("diff", "a", "b")
    assert (result.status, result.err) == (0, "") and "Gate" not in result.out


def test_one_file_does_not_hide_another_beside_it() -> None:
    """A mistake in the second is told, and leaves the first in force."""
    write("optstat.toml", "[[gate]]\nmax-total.size = 0\n")
    write("pyproject.toml", f"[[tool.optstat.gate]]\n{RULE}")
    assert cli("diff", "a", "b").status == 1
    write("pyproject.toml", f"[[tool.opstat.gate]]\n{RULE}")
    assert "tool.opstat.gate" in cli("diff", "a", "b").err


def test_strict_is_for_the_whole_file_or_one_gate() -> None:
    """At the top it covers the rules of flags too, and --strict overrides a gate's own `false`."""
    report(
        "c", declare("size", better="lower"), *(row(n, key={"module": "m"}, size=100) for n in ("parse", "x"))
    )

    def status(text: str, *flags: str) -> int:
        """Return the exit status of a diff with one-sided rows, under a file with this text."""
        write("optstat.toml", text)
        return cli("diff", "a", "c", *flags).status

    assert status(f"[[gate]]\n{RULE}") == 0
    assert status(f"strict = true\n[[gate]]\n{RULE}") == status(f"[[gate]]\nstrict = true\n{RULE}") == 1
    assert status(f'[[gate]]\n{RULE}[[gate]]\nstrict = true\nmatch = "parse"\n{RULE}') == 0
    assert status(f'[[gate]]\n{RULE}[[gate]]\nstrict = true\nmatch = "parse|x"\n{RULE}') == 1
    assert status(f"strict = true\n[[gate]]\nstrict = false\n{RULE}") == 0
    assert status(f"[[gate]]\nstrict = false\n{RULE}", "--strict") == 1
    assert status("strict = true\n", "--max-each=size=5%") == 1
    cli("diff", "a", "c", "--strict", "--no-config").refuses("no rule")
