"""The gate judges each row under a rule or counts it with its reason, and refuses what it cannot compare."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

import optstat

from support import Diff, build, cli, declare, has, need, report, row, sh, write

SIZE = declare("size", unit="bytes", better="lower")
TIME = declare("t", unit="ns", better="lower", noisy=True)


def gated(*arguments: object) -> dict:
    """Run `optstat diff`, and return the gate of its JSON, with the exit status and only the reasons that occur."""
    result = cli("diff", *arguments, "--format=json")
    assert result.status in (0, 1), result.err
    gate = json.loads(result.out)["gate"]
    assert gate["passed"] == (result.status == 0) == (not gate["failures"])
    assert gate["unjudged"] == len(gate["unjudged_rows"]) == sum(gate["reasons"].values())
    return gate | {"reasons": {reason: count for reason, count in gate["reasons"].items() if count}}


def verdict(*arguments: object) -> str:
    """Run `optstat diff`, and return the gate's verdict."""
    result = cli("diff", *arguments)
    assert result.status in (0, 1), result.err
    return result.gate_line


def times(file: str, table: str = "benchmark", **samples: list[float]) -> None:
    """Write a report with the given samples of `t` for each row of the table, by the row's name."""
    report(file, TIME, *(row(name, table, t=time) for name, own in samples.items() for time in own))


def around(level: float, spread: float = 0.002) -> list[float]:
    """Return nine samples that lie evenly within the share `spread` of a level."""
    return [level * (1 + spread * step / 4) for step in range(-4, 5)]


def trace(file: str, **durations: list[float]) -> None:
    """Write a Chrome trace with a dispatch for each duration, in µs, of each named kernel."""
    flat = [(name, duration) for name, own in durations.items() for duration in own]
    events = [
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 10**4 * (n + 1), "dur": duration}
        for n, (name, duration) in enumerate(flat)
    ]
    write(file, json.dumps({"traceEvents": events}))


def library(file: str, steps: int) -> None:
    """Build a shared library whose static function has about `steps` multiplications."""
    body = "".join(f"x = x * {2 * n + 3} + (x >> {n % 7 + 1});" for n in range(steps))
    source = f"__attribute__((noinline)) static int work(int x) {{ {body} return x; }}"
    write("lib.c", source + "\nint api(int x) { return work(x) + 1; }")
    Path(file).parent.mkdir(exist_ok=True)
    sh(f"gcc -O1 -shared -fPIC lib.c -o {file}")


@pytest.fixture
def mixed() -> tuple[str, ...]:
    """Write two sheets with one row for each way of escaping a rule, and return the arguments that gate them."""
    base = "same,1,ok gone,1,ok skip,1,ok broken,,fail fixed,,fail lost,1,ok blank,,ok"
    head = "same,1,ok new,1,ok skip,,skipped broken,,fail fixed,9,ok lost,,ok blank,,ok"
    for file, rows in (("a.csv", base), ("b.csv", head)):
        write(file, "\n".join(["name,size,status", *rows.split(), ""]))
    return "a.csv", "b.csv", "--declare=size=lower", "--max-each=size=5%"


def test_each_row_is_judged_or_has_its_reason(mixed: tuple[str, ...]) -> None:
    """The two counts add up to the rows of both sides."""
    gate = gated(*mixed)
    has(gate, passed=True, strict=False, judged=1, unjudged=7)
    assert {entry["key"]["name"]: entry["reason"] for entry in gate["unjudged_rows"]} == {
        **dict.fromkeys(("gone", "new"), "one_sided"),
        **dict.fromkeys(("lost", "blank"), "unmeasured"),
        "skip": "skipped",
        "broken": "failed",
        "fixed": "failed_in_base",
    }
    has(gated(*mixed, "--max-total=size=5%", "--max-each=size=9"), judged=1, unjudged=7)


@pytest.mark.parametrize("format", ["text", "markdown", "html", "jsonl", "csv"])
@pytest.mark.parametrize("flags", [(), ("--top=0",), ("--strict",)])
def test_the_counts_reach_the_user_in_every_format(mixed: tuple[str, ...], format: str, flags: tuple) -> None:
    """Formats without room for a verdict leave it on standard error."""
    result = cli("diff", *mixed, *flags, f"--format={format}")
    text = " ".join((result.err if format in ("jsonl", "csv") else result.out).replace("\\", "").split())
    assert "1 row judged, 7 not judged (2 on one side only, 1 skipped, 1 failed on both sides" in text
    assert result.status == ("--strict" in flags)


def test_a_bare_pass_means_that_all_were_judged() -> None:
    """An interval that ends within the limit settles a row, whatever its verdict."""
    times("a", steady=around(100), loose=around(100, 0.06))
    times("b", steady=around(100), loose=around(100, 0.06))
    assert Diff("a", "b").verdicts("t")["loose"] == "inconclusive"
    assert verdict("a", "b", "--max-each=t=20%", "--strict") == "Gate passed."
    assert (
        verdict("a", "b", "--max-each=t=2.5%") == "Gate passed: 1 row judged, 1 not judged (1 inconclusive)."
    )
    assert cli("diff", "a", "b", "--max-each=t=20%", "--format=csv").err.endswith("Gate passed.\n")


def test_an_estimate_under_the_limit_settles_nothing() -> None:
    """This holds for a significant change, for one under --min-effect, and for a total."""
    times("a", x=around(100, 0.03)), times("b", x=around(109, 0.03))
    assert Diff("a", "b").verdicts("t") == {"x": "regressed"}
    for flags in (["--max-each=t=10%"], ["--max-total=t=10%"], ["--max-each=t=5%", "--min-effect=50%"]):
        has(gated("a", "b", *flags), passed=True, judged=0, reasons={"inconclusive": 1})
    assert verdict("a", "b", "--max-total=t=20%") == "Gate passed."


def test_single_samples_are_untested_even_when_they_look_better() -> None:
    """The library's Gate has the same counts as the JSON."""
    times("a", x=[100], y=[100]), times("b", x=[50], y=[500])
    comparison = optstat.diff(optstat.read("a"), optstat.read("b"))
    gate = optstat.gate(comparison, max_each={"t": "5%"})
    assert (gate.passed, gate.judged, gate.unjudged, gate.reasons) == (True, 0, 2, {"untested": 2})
    assert {entry.key["name"]: entry.head for entry in gate.unjudged_rows} == {"x": 50, "y": 500}
    strict = optstat.gate(comparison, max_total={"t": "5%"}, strict=True)
    assert strict.strict and [(each.kind, each.reason) for each in strict.failures] == [
        ("unjudged", "untested")
    ]


def test_noisy_values_of_zero_are_judged_too() -> None:
    """They have no ratio, and so no interval of one."""
    times("a", none=[0] * 5, signed=[-1, 0, 1, 0, 0.5]), times("b", none=[0] * 5, signed=[0, -1, 1, 0.5, 0])
    assert verdict("a", "b", "--max-each=t=10", "--max-total=t=10") == "Gate passed."
    has(gated("a", "b", "--max-each=t=0.01"), judged=1, reasons={"inconclusive": 1})


@pytest.mark.parametrize("aggregate", ["sum", "max"])
def test_added_and_removed_parts_count_in_a_total(aggregate: str) -> None:
    """Under max-each the same rows are on one side only."""
    size = SIZE | {"aggregate": aggregate}
    report("a", size, row("f", size=100), row("old", size=10))
    report("b", size, row("f", size=100), row("deep", size=4000))
    gate = gated("a", "b", "--max-total=size=5%")
    has(gate["failures"][0], head=4100 if aggregate == "sum" else 4000)
    has(gate, judged=3, unjudged=0)
    assert verdict("b", "a", "--max-total=size=0") == "Gate passed."
    has(gated("a", "b", "--max-each=size=5%"), judged=1, reasons={"one_sided": 2})


def test_a_new_pass_counts_in_the_time_of_a_compile() -> None:
    """A benchmark is no part of a whole, so a new one is only counted."""
    for table in ("pass", "benchmark"):
        times(f"{table}.a", table, gvn=around(100), licm=around(50))
        times(f"{table}.b", table, gvn=around(95), fresh=around(300))
    has(gated("pass.a", "pass.b", "--max-total=t=5%")["failures"][0], base=150, head=395)
    assert verdict("pass.b", "pass.a", "--max-total=t=5%") == "Gate passed."
    has(gated("benchmark.a", "benchmark.b", "--max-total=t=5%"), passed=True, reasons={"one_sided": 2})
    times("once", "pass", gvn=around(100), licm=around(50), fresh=[300])
    has(gated("pass.a", "once", "--max-total=t=5%"), passed=True, reasons={"untested": 1, "inconclusive": 2})


def test_the_total_of_a_profile_is_held_against_drift_and_scatter() -> None:
    """Only a change far beyond both fails, and only one that both cannot carry past the limit is judged."""
    trace("a.json", gemm=[100] * 10, add=[20] * 10, relu=[20] * 10)
    trace("fused.json", gemm=[95] * 10, add_relu=[300] * 10)
    trace("drifted.json", gemm=[106] * 10, add=[21] * 10, relu=[21] * 10)
    trace("hiccup.json", gemm=[100] * 9 + [400], add=[20] * 10, relu=[20] * 10)
    trace("more_calls.json", gemm=[100] * 20, add=[20] * 10, relu=[20] * 10)
    total = "--max-total=total_ns=5%"
    has(gated("a.json", "fused.json", total)["failures"][0], base=1_400_000, head=3_950_000)
    assert verdict("fused.json", "a.json", total) == "Gate passed."
    for head in ("drifted.json", "hiccup.json"):
        has(gated("a.json", head, total), passed=True, reasons={"inconclusive": 3})
    assert verdict("a.json", "drifted.json", "--max-total=total_ns=15%") == "Gate passed."
    for rule in (total, "--max-each=total_ns=10%"):
        has(gated("a.json", "more_calls.json", rule), passed=False, unjudged=0)


def test_captures_of_the_same_code_rarely_fail() -> None:
    """The captures differ by the 3% that is allowed for, and the limit is below that."""
    noise, failed = random.Random(5), 0
    for _ in range(40):
        for file, drift in (("a.json", 1), ("b.json", noise.gauss(1, 0.03))):
            trace(file, **{k: [drift * noise.gauss(100, 5) for _ in range(20)] for k in "xyz"})
        comparison = optstat.diff(optstat.read("a.json"), optstat.read("b.json"), metrics="total_ns")
        failed += not optstat.gate(comparison, max_total={"total_ns": "1%"}).passed
    assert failed <= 1


def pooled(side: str, *runs: float | None) -> list[str]:
    """Write a sheet for each run of one side, in which `x` takes the given time or, for None, fails."""
    lines = ("x,,fail" if time is None else f"x,{time + n / 5} ns,ok" for n, time in enumerate(runs))
    return [
        str(write(f"{side}{n}.csv", f"name,t,status\n{line}\ny,{200 + n / 5} ns,ok\n"))
        for n, line in enumerate(lines)
    ]


def test_a_flake_in_a_pooled_base_exempts_nothing() -> None:
    """The row is compared on the good runs, also through the library and after storing the pool."""
    base, flags = pooled("a", None, *[100] * 5), ("--declare=t=lower", "--max-each=t=5%")
    assert verdict(*base, "vs", *pooled("b", *[100] * 6), *flags) == "Gate passed."
    assert "1 row failed in only some of the runs (x)" in cli("diff", *base, "vs", "b0.csv", "b1.csv").err
    for head, kind in (
        ([500] * 6, "max-each"),
        ([None] * 6, "new_failure"),
        ([100, None, 100], "new_failure"),
    ):
        files = pooled("b", *head)
        (failure,) = gated(*base, "vs", *files, *flags)["failures"]
        has(failure, kind=kind, key={"name": "x"})
        for name, side in (("base", base), ("head", files)):
            optstat.pool([optstat.read(file, declare={"t": "lower"}) for file in side]).save(name, force=True)
        assert [entry["kind"] for entry in gated("base", "head", flags[1])["failures"]] == [kind]
    assert cli("show", "head", "--max-value=t=1s").status == 1


def test_a_skip_that_becomes_a_failure_is_one_failure() -> None:
    """The base's skip is not called a failure in the report either."""
    write("a", "name,t,status\nA,,skipped\nB,1,ok\n"), write("b", "name,t,status\nA,,fail\nB,1,ok\n")
    flags = ("a", "b", "--declare=t=lower", "--max-each=t=5%")
    has(gated(*flags)["failures"][0], status="failed")
    assert verdict(*flags) == "Gate failed: 1 new failure."
    assert cli("diff", *flags).out.count("(new failure)") == 1


def test_a_new_failure_counts_in_a_table_that_is_not_shown() -> None:
    """--table and --match choose what is printed."""
    for file, status in (("a", "ok"), ("b", "timeout")):
        report(file, SIZE, row("f", size=1), row("k", "benchmark", status=status))
    assert verdict("a", "b", "--table=function", "--max-each=size=0") == "Gate failed: 1 new failure."


def test_modules_without_code_and_rows_without_the_metric_are_counted() -> None:
    """An LTO object has no functions, so it is the module that is counted."""
    for side in "ab":
        build(f"{side}/plain.c", "int f(int x) { return x + 1; }")
        build(f"{side}/lto.c", "int g(int x) { return x + 1; }", "gcc -O2 -flto")
    has(gated("a", "b", "--max-total=code_bytes=0"), judged=1, reasons={"skipped": 1})
    build("a/lto.c", "int g(int x) { return x + 1; }")
    has(gated("a", "b", "--max-total=code_bytes=0"), judged=1, reasons={"skipped": 1, "module_not_ok": 1})
    has(gated("b", "a", "--max-total=code_bytes=0"), judged=1, reasons={"module_not_ok": 1})
    need("clang")
    for side in "ab":
        build(f"{side}/lto.c", "int g(int x) { return x + 1; }", "clang --target=msp430 -O2")
    has(gated("a", "b", "--max-each=inst_count=0"), judged=1, reasons={"unmeasured": 1})
    assert verdict("a", "b", "--max-each=code_bytes=0") == "Gate passed."


def test_a_table_that_one_side_lacks_is_counted() -> None:
    """The rule still holds on the table that both have."""
    report("a", SIZE, row("f", size=1)), report("b", SIZE, row("f", size=1), row("v", "variable", size=900))
    has(gated("a", "b", "--max-total=size=0"), judged=1, reasons={"one_sided": 1})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("app.wasm", b"\0asm\2\0\0\0"),
        ("tool", b"MZ\x90\0" + bytes(60)),
        ("boot.efi", b"MZ" + bytes(60)),
        ("libcut.so.1", b""),
        ("libbad.a", b"!<arc"),
    ],
)
def test_code_that_was_not_read_stops_a_gate(name: str, content: bytes) -> None:
    """Without a gate it is a warning. Storing or pooling the input does not hide it, and `except` does."""
    library("a/lib.so", 5), shutil.copytree("a", "b"), shutil.copytree("a", "c")
    write("b/libc.so", "/* GNU ld script */\nGROUP ( libc.so.6 )")
    Path("b", name).write_bytes(content)
    plain = cli("diff", "a", "b")
    assert plain.status == 0 and f"skipped {name}" in plain.err
    cli("show", "b", "-o", "stored")
    for sides in (["a", "b"], ["b", "a"], ["a", "stored"], ["a", "vs", "c", "b"]):
        cli("diff", *sides, "--max-total=code_bytes=1%").refuses(name, "not read")
    cli("show", "b", "--max-value=text_bytes=1MiB").refuses(name)
    write("optstat.toml", f'[[gate]]\nexcept = "^{name}$"\nmax-total.code_bytes = "1%"\n')
    assert verdict("a", "b") == "Gate passed."


@pytest.mark.parametrize("content", [b"\0asm\2\0\0\0", b"no longer an object"])
def test_a_member_of_an_archive_that_was_not_read_stops_a_gate(content: bytes) -> None:
    """A member that is not meant to be code is only counted."""
    (
        build("f.c", "int f(int x) { return x + 1; }"),
        Path("g.o").write_bytes(content),
        write("notes.txt", "hello"),
    )
    sh("ar rcS a.a f.o notes.txt"), sh("ar rcS b.a f.o g.o")
    has(gated("a.a", "a.a", "--max-total=code_bytes=0"), judged=1, reasons={"skipped": 1})
    cli("diff", "a.a", "b.a", "--max-total=code_bytes=0").refuses("g.o", "not read")
    assert "skipped g.o" in Diff("a.a", "b.a").warnings


@pytest.mark.parametrize("noisy", [False, True])
def test_a_rate_that_fell_to_zero_does_not_drop_out_of_a_geomean(noisy: bool) -> None:
    """The geomean of the others is as before, or does not exist."""
    rate = declare("rate", better="higher", aggregate="geomean", noisy=noisy)
    for file, rates in (("a", (8, 8)), ("b", (8, 0)), ("c", (0, 0))):
        lines = [row(name, "benchmark", rate=value) for name, value in zip("xy", rates, strict=True)]
        report(file, rate, *lines * (3 if noisy else 1))
    assert [gated("a", head, "--max-total=rate=5%")["reasons"]["unmeasured"] for head in "bc"] == [1, 2]


@pytest.mark.parametrize("noisy", [False, True])
def test_a_row_with_dimensions_counts_once(noisy: bool) -> None:
    """An index that only the head has leaves its row unjudged under max-each, and counts in the totals."""
    for file, indexes in (("a", 2), ("b", 3)):
        lines = [row("k", "counter", dims={"unit": index}, n=10) for index in range(indexes)]
        report(file, declare("n", better="lower", noisy=noisy), *lines * (3 if noisy else 1))
    has(gated("a", "b", "--max-each=n=5%")["unjudged_rows"][0], dims={"unit": 2}, reason="one_sided")
    has(gated("a", "b", "--max-total=n=5%")["failures"][0], base=20, head=30)
    assert verdict("a", "b", "--max-value=n=30") == "Gate passed."


def test_parts_of_an_input_that_were_passed_over_are_counted() -> None:
    """Here other output broke a line of Go's, on both sides."""
    for file in "ab":
        write(file, "goos: linux\nBenchmarkA-8 \t10\t5 ns/op\t64 B/op\nBenchmarkB-8 \tlog: hello\n")
    assert gated("a", "b", "--max-each=B/op=0")["reasons"] == {"unread": 2}
    assert cli("diff", "a", "b", "--max-each=B/op=0", "--strict").status == 1


@pytest.mark.parametrize("strip", ["strip", "strip -x"])
def test_a_stripped_side_does_not_compare_with_an_unstripped_one(strip: str) -> None:
    """One such file in a folder is enough. Sections still compare, and so do two stripped files."""
    library("a/lib.so", 5), library("b/lib.so", 15), library("a/same.so", 3), library("b/same.so", 3)
    sh(f"{strip} b/lib.so")
    for sides in (["a", "b"], ["b", "a"], ["a/lib.so", "b/lib.so"]):
        fact = "b/lib.so is stripped and a/lib.so is not" if "/" in sides[0] else "lib.so is stripped in b"
        cli("diff", *sides, "--max-total=code_bytes=1%").refuses(fact)
        assert fact in Diff(*sides).warnings
    assert cli("diff", "a", "b", "--max-total=text_bytes=1%").status == 1
    sh(f"{strip} a/lib.so")
    assert cli("diff", "a", "b", "--max-total=code_bytes=1%").status == 1
    assert gated("a/lib.so", "b/lib.so", "--max-each=code_bytes=1%")["reasons"] == {"nameless": 2}


def test_stripped_code_without_unwind_tables_is_unread() -> None:
    """Its static functions are in no row, so they could grow unseen."""
    library("a.so", 200)
    sh("gcc -O1 -shared -fPIC -s -fno-asynchronous-unwind-tables lib.c -o a.so")
    assert gated("a.so", "a.so", "--max-total=code_bytes=1%")["reasons"] == {"unread": 1}


def test_declarations_that_contradict_each_other_stop_a_gate() -> None:
    """A pattern does not pass over such a metric. Units that convert are fine."""
    other = declare("sum", better="lower")
    report("a", SIZE, other, row("f", size=1024, sum=1))
    for changed, cause in (({"unit": "cycles"}, "unit bytes"), ({"better": "higher"}, "say which")):
        report("b", SIZE | changed, other, row("f", size=5000, sum=1))
        assert cli("diff", "a", "b").status == 0
        cli("diff", "a", "b", "--max-each=s*=1%").refuses(cause)
    report("b", SIZE | {"unit": "KiB"}, other, row("f", size=1, sum=1))
    assert verdict("a", "b", "--max-each=s*=0", "--max-value=size=1KiB") == "Gate passed."


def test_other_architectures_compare() -> None:
    """Their sizes are in the same unit."""
    need("clang")
    for side, target in (("a", "x86_64"), ("b", "aarch64")):
        build(f"{side}/f.c", "int f(int x) { return x + 1; }", f"clang --target={target}-linux -O2")
    assert verdict("a", "b", "--max-each=code_bytes=1KiB") == "Gate passed."


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_the_report_does_not_deny_what_the_gate_found(format: str) -> None:
    """Neither one capture a side nor a rule on hidden rows gives "No change" beside a failure."""
    trace("a.json", mm=around(100), add=around(10))
    trace("b.json", mm=around(300), add=around(10))
    report("c", SIZE, row("f", size=1), row("g", size=1))
    report("d", SIZE, row("f", size=1), row("g", size=2))
    write("rules.toml", "[[gate]]\nmax-each = { size = 0 }\n")
    for arguments in (
        ("a.json", "b.json", "--metric=total_ns", "--max-total=total_ns=5%"),
        ("c", "d", "--match=f", "--config=rules.toml"),
    ):
        result = cli("diff", *arguments, f"--format={format}")
        assert result.status == 1 and "The gate found a regression" in result.out
        assert "No change" not in result.out and "cannot be told from noise" not in result.out


@pytest.mark.parametrize("target", ["gone/b.o", "b.o", "../elsewhere", ".."])
def test_a_link_that_is_not_followed_is_unread_code(target: str) -> None:
    """It may dangle, be circular, or lead to another folder. A link to what is read anyway hides nothing."""
    for folder in ("d1", "d2"):
        build(f"{folder}/sub/a.c", "int a(int x) { return x + 1; }")
    for folder in ("d1", "elsewhere"):
        build(f"{folder}/b.c", "int b(int x) { return x * 77; }")
    Path("d1/alias").symlink_to("sub")
    Path("d1/sub/up").symlink_to("..")
    assert verdict("d1", "d1", "--max-total=code_bytes=0", "--strict") == "Gate passed."
    Path("d2/b.o").symlink_to(target)
    cli("diff", "d1", "d2", "--max-total=code_bytes=0").refuses("b.o", "a link")
    cli("show", "d2", "--max-value=code_bytes=1MB").refuses("b.o", "a link")
    plain = Diff("d1", "d2")
    assert "skipped b.o: a link" in plain.warnings and plain.summary("code_bytes")["net_change"] == 0


def test_a_folder_that_cannot_be_listed_is_unread_code(monkeypatch: pytest.MonkeyPatch) -> None:
    """The refusal is simulated, since permissions do not bind root."""
    build("d/a.c", "int a(int x) { return x + 1; }")
    build("d/locked/b.c", "int b(int x) { return x * 77; }")
    scandir = os.scandir

    def refusing(path: str) -> object:
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    cli("show", "d", "--max-value=code_bytes=1MB").refuses("locked", "Permission denied")
    result = cli("show", "d")
    assert result.status == 0 and "skipped locked" in result.err


@pytest.mark.parametrize(("written", "unit"), [("100 ms", "s"), ("100 KiB", "MiB")])
def test_bare_numbers_against_a_scaled_unit_need_a_declaration(written: str, unit: str) -> None:
    """That holds on either side, within a pool, and through a formula."""
    write("a.csv", f"name,t\nf,{written}\n")
    write("b.csv", "name,t\nf,0.5\n")
    for inputs in (("a.csv", "b.csv"), ("b.csv", "a.csv"), ("a.csv", "vs", "a.csv", "b.csv")):
        cli("diff", *inputs, "--declare=t=lower", "--max-each=t=10%").refuses("--declare t=unit=")
        assert "--declare t=unit=" in Diff(*inputs).warnings
    cli("diff", "a.csv", "b.csv", "-e", "u=2*t", "--declare=u=lower", "--max-each=u=1%").refuses("t=unit=")
    assert not gated("a.csv", "b.csv", f"--declare=t=lower,unit={unit}", "--max-each=t=10%")["passed"]


@pytest.mark.parametrize(("name", "written"), [("t", "1000 ns"), ("t", "1000 B"), ("code_bytes", "1 kB")])
def test_bare_numbers_take_a_unit_that_is_not_in_doubt(name: str, written: str) -> None:
    """The other side's was not scaled, or is that of a standard metric."""
    write("a.csv", f"name,{name}\nf,{written}\n")
    write("b.csv", f"name,{name}\nf,1000\n")
    assert verdict("a.csv", "b.csv", f"--declare={name}=lower", f"--max-each={name}=0") == "Gate passed."
