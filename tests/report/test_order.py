"""A report gives the answer, the cause, the doubts and the details in that order, and then a command to go on."""

import re
import shlex
import subprocess
import sys

import pytest

from support import build, cli, declare, need, report, row, sh, write

SIZE = declare("size", unit="bytes", better="lower")
GROWTH = "p[0] = p[1] * 7; p[2] = p[3] / 9;"


def sizes(name, *more, **of_rows):
    return report(name, SIZE, *(row(key, size=size) for key, size in of_rows.items()), *more)


def doubtful():
    """Return the arguments of a diff with a failed gate, a warning, and a row that the gate cannot judge."""
    sizes("a", declare("t", unit="ns"), row("same", t=1), up=100, down=50, same=7)
    sizes("b", declare("t", unit="bytes"), row("same", t=1), up=150, down=40, same=7, new=9)
    return "diff", "a", "b", "--max-each=size=5%"


def shell(command):
    """Run a line of bash that calls optstat, with standard output and standard error on one pipe."""
    script = f'optstat() {{ "{sys.executable}" -m optstat "$@"; }}; {command}'
    return subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def assert_in_order(text, *phrases):
    """Each phrase is in the text once, after the one before it."""
    assert [text.count(phrase) for phrase in phrases] == [1] * len(phrases), text
    assert sorted(phrases, key=text.index) == list(phrases), text


def suggested(*arguments):
    """Return the arguments of the command that ends a text report, as a shell would split them."""
    result = cli(*arguments)
    assert result.status in (0, 1), result.err
    (command,) = re.findall(r"\nTo [^\n]+:\n    (optstat .*)\n\Z", result.out, re.DOTALL)
    return shlex.split(command.replace("\\\n", ""))[1:]


def explained(*arguments):
    """Run the `explain` that a report suggests, and return its JSON."""
    command, *words = suggested(*arguments)
    result = cli(command, *words)
    assert (command, result.status) == ("explain", 0), result.err
    return cli(command, "--format=json", *words).json


def two_builds(name, source, compiler):
    """Compile a source in which BODY is short, and then long."""
    bodies = {"a": "p[0] = 1;", "b": GROWTH}
    return [build(f"{side}/{name}", source.replace("BODY", body), compiler) for side, body in bodies.items()]


def test_a_terminal_gets_the_answer_first_and_the_warnings_after_the_cause():
    done = shell(shlex.join(["optstat", *doubtful()]))
    assert done.returncode == 1
    title, gate, answer, *_ = done.stdout.splitlines()
    assert title == "a → b" and gate.startswith("Gate failed: 1 value") and answer.startswith("size: net +")
    assert_in_order(
        done.stdout,
        *("Gate failed", "What failed the gate", "\nwarning: ", "What the gate could not judge"),
        *("size (lower is better)", "Largest regressions", "To see why"),
    )
    assert done.stdout.endswith("\n    optstat explain a b up\n")


def test_warnings_stay_on_standard_error():
    result = cli(*doubtful())
    assert result.err.startswith("warning: ") and result.err.count("\n") == 1
    assert "warning" not in result.out.lower()


def test_markdown_opens_with_the_verdicts_and_has_the_warnings_in_it():
    text = cli(*doubtful(), "--format=markdown").out
    assert text.startswith("**Gate failed**")
    assert_in_order(
        text,
        *("Gate failed", "**size**: net", "a → b", "What failed the gate", "Warnings"),
        *("What the gate could not judge", "size (lower is better)", "Largest regressions", "To see why"),
    )
    assert text.endswith("\noptstat explain a b up\n```\n")


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_the_cause_comes_between_the_answer_and_the_details(format):
    files = two_builds("x.c", "void f(volatile int *p) { BODY }", "gcc -O2")
    text = cli("diff", *files, "--why", "--format", format).out.replace("\\_", "_")
    assert_in_order(
        text,
        "Regressions also in",
        "moved most in f (",
        "by cause",
        "code_bytes (lower is better)",
        "To see why",
    )


def test_a_budget_is_answered_before_the_rows():
    text = cli("show", sizes("a", f=100, g=7), "--max-value=size=50").out
    assert_in_order(text, "Gate failed", "What failed the gate", "\n  g ")


def test_an_added_row_is_not_called_the_largest_move_beside_an_untested_one():
    time = declare("t", unit="ns", better="lower", noisy=True, aggregate="sum")
    report("a", time, row("large", "dispatch", t=900))
    report("b", time, row("large", "dispatch", t=600), row("small", "dispatch", t=10))
    text = cli("diff", "a", "b").out
    assert "t: net -" in text and "1 untested, 1 added" in text and "moved most" not in text


def test_no_change_suggests_nothing():
    assert "optstat" not in cli("diff", sizes("a", f=1), sizes("b", f=1)).out


def test_a_large_report_fits_a_screen_and_names_what_it_leaves_out():
    metrics = ("size", "stack", "spills")
    for side, step in (("a", 0), ("b", 1)):
        report(
            side,
            *(declare(name, unit="bytes", better="lower") for name in metrics),
            *(row(f"f{n}", **dict.fromkeys(metrics, 100 + step * (n - 12))) for n in range(30)),
        )
    short, whole = cli("diff", "a", "b").out, cli("diff", "a", "b", "--top=10").out
    # The line that names what is left out may wrap twice.
    assert 30 < short.count("\n") <= 52 < whole.count("\n") and "Not shown" not in whole
    assert short.splitlines()[:3] == whole.splitlines()[:3]
    assert suggested("diff", "a", "b") == ["explain", "a", "b", "f29"]

    left_out = [line for line in whole.splitlines() if line[:1].strip() and line not in short.splitlines()]
    note = " ".join(short.partition("Not shown (--top 10): ")[2].partition("\n\n")[0].split())
    named, _, more = note.removesuffix(" more").partition(" and ")
    assert left_out and named.split(", ") == left_out[: len(left_out) - int(more or 0)]
    assert all(f"{name} (lower is better)" in short for name in metrics)
    for text in (short, whole):
        _, *listed, rest = text.partition("Largest regressions: size\n")[2].partition("\n\n")[0].splitlines()
        assert rest == f"  ... and {17 - len(listed)} more (--top N)"
    assert len(listed) == 10
    assert "Not shown" not in cli("diff", "a", "b", "--format=markdown").out


@pytest.mark.parametrize(
    ("source", "symbol"),
    [
        ("namespace n { void f(volatile int *p) { BODY } }", "_ZN1n1fEPVi"),
        ("void f(volatile int *p) { BODY } void f(char *p) { *p = 1; }", "_Z1fPVi"),
        ('void f(volatile int *p) { BODY } extern "C" void f(char *p) { *p = 1; }', "_Z1fPVi"),
        ('extern "C" void f(volatile int *p) { BODY } void f(char *p) { *p = 1; }', "f"),
        ("template <class T> void f(T *p) { BODY } template void f(volatile int *);", "_Z1fIViEvPT_"),
        ("struct A { void operator()(volatile int *) const; }; "
         "void A::operator()(volatile int *p) const { BODY }", "_ZNK1AclEPVi"),
        ("struct A { virtual ~A(); volatile int *p; }; A::~A() { BODY }", "_ZN1AD"),
    ],
    ids=["namespace", "overload", "beside C", "C", "template", "operator", "destructor"],
)  # fmt: skip
def test_the_command_names_a_cpp_function_readably(source, symbol):
    files = two_builds("x.cpp", source, "g++ -O2")
    assert "_Z" not in " ".join(suggested("diff", *files))
    assert explained("diff", *files)["key"]["name"].startswith(symbol)


def test_the_command_tells_an_overload_from_one_that_match_hides():
    files = two_builds("x.cpp", "void f(volatile int *p) { BODY } void f(char *p) { *p = 1; }", "g++ -O2")
    assert explained("diff", *files, "--match=volatile")["key"]["name"] == "_Z1fPVi"


@pytest.mark.parametrize(("suffix", "compiler"), [("c", "gcc -O1"), ("cpp", "g++ -O1")])
def test_the_command_tells_statics_of_one_name_apart(suffix, compiler):
    source = "__attribute__((used)) static void helper(volatile int *p) { BODY }"
    two_builds(f"one.{suffix}", source.replace("BODY", "p[5] = 5;"), compiler)
    two_builds(f"two.{suffix}", source, compiler)
    key = explained("diff", "a", "b")["key"]
    assert key["module"] == "two.o" and "helper" in key["name"]
    assert "_Z" not in " ".join(suggested("diff", "a", "b"))


def test_the_command_tells_statics_apart_in_a_linked_file():
    source = "__attribute__((used)) static void helper(volatile int *p) { BODY }"
    two_builds("one.c", source.replace("BODY", "p[5] = 5;"), "gcc -O1")
    two_builds("two.c", source, "gcc -O1")
    for side in "ab":
        sh(f"gcc -shared {side}/one.o {side}/two.o -o {side}/lib.so")
    key = explained("diff", "a/lib.so", "b/lib.so")["key"]
    assert key["name"] == "helper" and "two.c" in key["module"]


@pytest.mark.parametrize("flags", [["--max-each=t=0"], ["--table=pass"], ["--metric=t"]])
def test_the_command_names_the_table_if_another_has_the_name(flags):
    for side, time in (("a", 10), ("b", 20)):
        sizes(side, declare("t", unit="ns", better="lower"), row("f", "pass", t=time), f=1)
    assert explained("diff", "a", "b", *flags)["table"] == "pass"


def test_the_command_explains_the_row_that_failed_the_gate_before_a_larger_one():
    files = sizes("a", large=1000, small=10), sizes("b", large=1040, small=20)
    assert explained("diff", *files)["key"] == {"name": "large"}
    assert explained("diff", *files, "--max-each=size=5%")["key"] == {"name": "small"}


@pytest.mark.parametrize("name", ["-O2", "it's $(a) `b` *", "size", "two  spaces", "x" * 300, "a b " * 60])
def test_the_command_survives_an_awkward_name(name):
    files = sizes("old one", other=1, **{name: 10}), sizes("new one", other=1, **{name: 20})
    assert explained("diff", *files)["key"] == {"name": name}
    assert max(map(len, cli("diff", *files).out.partition("To see why:")[2].splitlines())) <= 100


def test_a_command_over_several_lines_can_be_pasted_into_a_shell():
    name = "-f($HOME, `x`) " + "and more " * 12 + "*"
    files = [sizes(f"{side * 120}/r", **{name: size}) for side, size in (("a", 10), ("b", 20))]
    command = cli("diff", *files).out.partition("To see why:\n")[2]
    done = shell(command)
    assert command.count("\\\n") > 1 and done.returncode == 0 and name[:14] in done.stdout, done.stdout


@pytest.mark.parametrize("name", ["two\nlines", "\x1b[31mred"])
def test_a_name_that_cannot_be_printed_gets_the_page(name):
    files = sizes("a", **{name: 10}), sizes("b", **{name: 20})
    assert suggested("diff", *files) == ["diff", "a", "b", "--format", "html", ">", "report.html"]


def test_the_command_picks_the_systems_out_of_one_file():
    write("all.csv", "system,name,size\nold,f,10\nold,g,5\nnew,f,20\nnew,g,5\n")
    assert suggested("diff", "all.csv") == ["explain", "all.csv::old", "all.csv::new", "f"]
    assert explained("diff", "all.csv")["key"] == {"name": "f"}
    assert suggested("diff", "all.csv", "--base=new") == ["explain", "all.csv::new", "all.csv::old", "f"]


def test_the_command_keeps_declarations_and_formulas():
    write("a.csv", "name,work,time\nf,10,5\ng,10,5\n")
    write("b.csv", "name,work,time\nf,10,5\ng,10,10\n")
    arguments = "diff", "a.csv", "b.csv", "-e", "rate=work / time", "--declare", "rate=higher"
    answer = explained(*arguments)
    assert answer["key"] == {"name": "g"}
    assert {each["metric"]: each["verdict"] for each in answer["metrics"]}["rate"] == "regressed"


def test_the_command_names_the_folders_that_replay_stored():
    write("src/x.c", "int f(int *p) { int s = 0; for (int i = 0; i < 9; i++) s += p[i]; return s; }")
    need("gcc")
    arguments = "replay", "src", "--with=O0=gcc -O0", "--with=O1=gcc -O1", "-o", "runs"
    assert suggested(*arguments) == ["explain", "runs/O0", "runs/O1", "f"]
    assert suggested("diff", "runs") == ["explain", "runs/O0", "runs/O1", "f"]
    assert explained("diff", "runs")["key"]["name"] == "f"


def test_piped_input_gets_no_command():
    sizes("a", f=10), sizes("b", f=20)
    text = shell("optstat diff - b < a; optstat diff a <(cat b)").stdout
    assert text.count("Largest regressions") == 2 and "optstat " not in text and "\nTo " not in text


def test_pooled_runs_get_the_command_for_the_page():
    for name, size in (("a1", 10), ("a2", 10), ("b1", 20), ("b2", 20)):
        sizes(name, f=size)
    arguments = ["diff", "a1", "a2", "vs", "b1", "b2", "--metric=size"]
    assert suggested(*arguments) == [*arguments, "--format", "html", ">", "report.html"]
    page = cli(*arguments, "--format", "html")
    assert page.status == 0 and page.out.startswith("<!doctype html>")


@pytest.mark.parametrize("statements", [300, 3000])
def test_markdown_that_is_cut_does_not_advise_a_larger_top(statements):
    for side, step in (("a", 1), ("b", 3)):
        body = "".join(f"p[{n}] = {n * step + 1};" for n in range(statements * step // 3))
        build(f"{side}/x.c", "".join(f"void f{n}(volatile int *p) {{ {body} }}" for n in range(3)), "gcc -O0")
    text = cli("diff", "a/x.o", "b/x.o", "--why", "--top=5000", "--format=markdown").out
    assert "```diff" in text and len(text.encode()) < 65536
    assert "--top N" not in text and "more (too long for a comment; see --format html)" in text
