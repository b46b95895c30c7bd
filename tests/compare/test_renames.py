"""Functions and variables that have another name in the head find their partners."""

import csv
import io
import itertools
import random
from dataclasses import replace

import polars as pl
import pytest

import optstat
from optstat import Table
from optstat.causes.lookup import find_row
from optstat.model.run import standard_run
from optstat.model.sketch_columns import REFERENCES, SKETCH, UNPRINTED

from support import Diff, build, cli, has, report, row, sh, write

WORK = "".join(f"p[{place}] = p[{place + 1}] / {prime};" for place, prime in enumerate((7, 11, 13, 17, 19)))
MORE = "p[20] = p[21] / 23; p[22] = p[23] / 29;"
NOINLINE = "__attribute__((noinline))"
SIZES = {"function": "code_bytes", "variable": "variable_bytes"}
SIZE = ("--metric", "code_bytes")


def objects(old, new, suffix="c", compiler="gcc -Os"):
    return build(f"a/x.{suffix}", old, compiler), build(f"b/x.{suffix}", new, compiler)


def pairs_in(comparison, table="function"):
    """The base's name and `paired_by` of each renamed row, by the head's name."""
    rows = comparison.rows
    if "paired_by" not in rows.columns:
        return {}
    rows = rows.filter(table=table).drop_nulls("paired_by")
    return {name: (old, way) for name, old, way in rows.select("name", "base_key.name", "paired_by").rows()}


def pairs(*paths, table="function"):
    return pairs_in(optstat.diff(*map(optstat.read, paths), metrics=SIZES[table]), table)


def listed(*rows, table="function"):
    """A Run of rows that are each a demangled name, a size, and optionally a code hash and a module."""
    fields = ("name", SIZES[table], "code_hash", "module")
    frame = pl.DataFrame([{"module": "m.o"} | dict(zip(fields, each, strict=False)) for each in rows])
    frame = frame.with_columns(linkage=pl.lit("local"))
    return standard_run({"system": "side"}, [Table(table, ("module", "name"), frame)])


def changes(base, head, **options):
    rows = optstat.diff(base, head, **options).rows.filter(pl.col("verdict") != "unchanged")
    return sorted(rows.select(pl.col("base", "head").fill_null(0)).rows())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("parse(int)", "parse(long, char const*) const"),
        ("int lib::v10::f<char>(lib::v10::S)", "long lib::v11::f<char>(lib::v11::S)"),
        ("std::__1::stoi[abi:v160006](int)", "std::__cxx11::stoi(int)"),
        ("(anonymous namespace)::step(int)", "step(int)"),
        ("step", "step(int)"),
        ("S::operator()(void (*)(int))", "S::operator()(void (*)(long))"),
    ],
)
def test_a_signature_an_inline_namespace_or_a_linkage_is_no_identity(old, new):
    base, head = listed((old, 10), ("keep", 1)), listed((new, 30), ("keep", 1))
    assert pairs_in(optstat.diff(base, head)) == {new: (old, "signature")}
    assert changes(base, head, renames=False) == [(0, 30), (10, 0)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["f(int)", "f(char)"], ["f(long)", "f(short)"]),
        (["f(int)"], ["f(long)", "f(short)"]),
        (["void f<int>()"], ["void f<long>()"]),
        (["A::f()"], ["B::f()"]),
        (["V2::length()"], ["V3::length()"]),
        (["S::operator<(int)"], ["S::operator<<(int)"]),
        (["non-virtual thunk to S::f(int)"], ["S::f(long)"]),
    ],
)
def test_other_functions_and_ambiguous_overloads_are_not_paired_by_name(old, new):
    base, head = (listed(("keep", 1), *((name, 10) for name in names)) for names in (old, new))
    assert pairs_in(optstat.diff(base, head)) == {}


@pytest.mark.parametrize("name", ["parse(int)", "parse(int)::$_0::operator()() const"])
@pytest.mark.parametrize(
    ("old", "new", "is_paired"),
    [
        ("api::v1", "api::v2", True),
        ("api::v1 other::v7", "api::v2 other::v8", True),
        ("api::v1 api::v2", "api::v3 api::v2", False),
        ("api::v1", "api::v3 api::v2", False),
        ("api::v1 api::v1::kept", "api api::v1::kept", False),
        ("v1 v2", "v3 v2", False),
    ],
)
def test_a_version_is_an_inline_namespace_only_if_another_replaces_it(name, old, new, is_paired):
    def side(scopes, size):
        first, *others = scopes.split()
        return listed(
            ("keep", 1), (f"{first}::{name}", size), *((f"{scope}::other()", 1) for scope in others)
        )

    assert ((10, 90) in changes(side(old, 10), side(new, 90))) == is_paired


def test_signatures_are_paired_within_each_of_two_ordinary_versions():
    base = listed(("api::v1::f(int)", 10), ("api::v2::f(int)", 20))
    assert changes(base, listed(("api::v1::f(long)", 11), ("api::v2::f(long)", 21))) == [(10, 11), (20, 21)]


def instances(version, *rows):
    """A Run of legacy Rust instances of one generic, each given as its type arguments and its size."""
    run = listed(*((f"_ZN4util4dump17h{version:08x}{size:08x}E", size, str(size)) for _, size in rows))
    table, path = run.tables["function"], pl.lit("util::dump")
    known = pl.Series([arguments for arguments, _ in rows], dtype=pl.String)
    frame = table.rows.with_columns(demangled=path, match_name=path, type_arguments=known)
    return standard_run({"system": "side"}, [replace(table, rows=frame)])


def test_rust_instances_are_matched_by_their_type_arguments():
    base = instances(1, ("<u8>", 10), ("<u64>", 20), ("<char>", 30))
    head = instances(2, ("<u64>", 10), ("<u8>", 21), ("<String>", 90))
    assert changes(base, head) == [(0, 90), (10, 21), (20, 10), (30, 0)]
    assert changes(instances(1, ("<Old>", 10)), instances(2, ("<New>", 10))) == []


def test_debug_information_gives_the_type_arguments_of_legacy_rust_symbols():
    source = """#![no_std] #[inline(never)] fn twice<T: Copy + core::ops::Add<Output = T>>(x: T) -> T { x + x }
        #[inline(never)] pub fn both(a: u8, b: f32) -> f32 { twice(a) as f32 + twice(b) }"""
    write("lib.rs", source)
    sh("rustc -O -g --crate-type lib --emit obj lib.rs")
    rows = optstat.read("lib.o").table("function")
    if not rows["name"].str.starts_with("_ZN").all():
        pytest.skip("this rustc mangles by v0, which has the type arguments")
    found = set(rows.select("demangled", "type_arguments").rows())
    assert found == {("lib::twice", "<u8>"), ("lib::twice", "<f32>"), ("lib::both", None)}


def test_a_gate_names_the_remedy_for_rust_instances_that_it_cannot_tell_apart():
    def warnings(*arguments):
        rows = [zip(arguments, sizes, strict=True) for sizes in ((5, 10, 20), (5, 11, 21))]
        comparison = optstat.diff(instances(1, *rows[0]), instances(2, *rows[1]))
        return " ".join(optstat.gate(comparison, max_each={"code_bytes": 4}).warnings)

    assert "symbol-mangling-version=v0" in warnings(None, None, None)
    assert not warnings("<u8>", "<u16>", "<u32>")


def test_explain_takes_the_base_s_name_with_its_mark():
    base, head = (instances(version, ("<u8>", 10), ("<u64>", 20)) for version in (0x100, 0x200))
    table = base.tables["function"]
    names = pl.Series([f"_ZN4util4dump17h{digit * 16}E" for digit in "ab"])
    base = replace(base, tables={"function": replace(table, rows=table.rows.with_columns(name=names))})
    row = find_row(optstat.diff(base, head), "util::dump [hbbbbbb]")
    assert row.key["name"] == head.table("function")["name"][1]


def test_statics_of_two_files_are_two_functions_and_those_of_one_file_are_one():
    kept = [("a", 1, "a", "a.o"), ("b", 1, "b", "b.o")]
    base = listed(*kept, ("helper(int)", 10, "1", "a.o"))
    assert changes(base, listed(*kept, ("helper(char)", 90, "2", "b.o"))) == [(0, 90), (10, 0)]
    hidden = ("(anonymous namespace)::helper(int)", 90, "2", "b.o")
    assert changes(base, listed(*kept, hidden)) == [(0, 90), (10, 0)]
    assert changes(base, listed(*kept, ("helper(char)", 90, "2", "a.o"))) == [(10, 90)]


def test_each_destructor_and_variable_of_a_class_in_a_new_inline_namespace_finds_its_own():
    source = """void use(void *); namespace lib { inline namespace %s {
        struct S { virtual ~S(); int a[%d]; }; S::~S() { use(this); } int table[%d] = {1}; } }"""
    files = objects(source % ("v1", 1, 2), source % ("v2", 90, 5), "cpp", "g++ -Os")
    found = pairs(*files)
    assert len(found) == 2
    assert all((name.replace("v2", "v1"), "signature") == pair for name, pair in found.items())
    assert pairs(*files, table="variable")["_ZN3lib2v25tableE"] == ("_ZN3lib2v15tableE", "signature")


def test_a_function_that_became_static_has_the_same_demangled_name():
    source = f"%s {NOINLINE} void work(volatile int *p) {{ {WORK} }} void (*keep)(volatile int *) = work;"
    files = objects(source % "", source % "static", "cpp", "g++ -Os")
    assert pairs(*files) == {"_ZL4workPVi": ("_Z4workPVi", "demangled")}


CHAIN = f"""{NOINLINE} void LEAF(volatile int *p) {{ {WORK} }}
{NOINLINE} void MIDDLE(volatile int *p) {{ LEAF(p); LEAF(p + 9); }}
void top(volatile int *p) {{ MIDDLE(p); p[0] = 3; }}"""


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2",
        "clang -Os --target=aarch64-linux-gnu",
        "clang -Os --target=thumbv7m-none-eabi",
        "clang -Os --target=riscv64-linux-gnu",
        "clang -Os --target=wasm32",
        "clang -Os --target=x86_64-apple-macos11",
    ],
)
def test_a_function_has_the_same_code_although_its_callee_was_renamed_too(compiler):
    old, new = (f"#define LEAF {name}1\n#define MIDDLE {name}2\n{CHAIN}" for name in ("old", "new"))
    assert pairs(*objects(old, new, compiler=compiler)) == {
        "new1": ("old1", "code"),
        "new2": ("old2", "code"),
    }


def test_a_caller_keeps_its_code_if_its_callee_is_surely_renamed(guessed):
    has(Diff(*guessed, *SIZE).summary("code_bytes"), same_value_other_code=1)
    files = objects(*(f"#define LEAF {name}\n{CHAIN}" for name in ("old", "new")))
    has(Diff(*files, *SIZE).summary("code_bytes"), unchanged=3, same_value_other_code=0)
    has(Diff(*files, *SIZE, "--no-renames").summary("code_bytes"), unchanged=2, same_value_other_code=1)
    assert "No change in code_bytes, but 1 function renamed." in cli("diff", *files, *SIZE).out


def test_functions_that_call_different_things_do_not_have_the_same_code():
    source = f"void keep(void) {{}} void %s(void); void %s(volatile int *p) {{ %s(); {WORK} }}"
    assert pairs(*objects(source % ("f", "old", "f"), source % ("g", "new", "g"))) == {
        "new": ("old", "guess")
    }


def test_identical_functions_are_told_apart_by_their_callers_or_not_at_all():
    def source(prefix, has_callers):
        twins = [f"__attribute__((noipa)) void {prefix}{n}(volatile int *p) {{ {WORK} }}" for n in (1, 2)]
        callers = [f"void user{n}(int *p) {{ {prefix}{n}(p); }}" for n in (1, 2) if has_callers]
        return "\n".join(twins[:: 1 if prefix == "old" else -1] + callers)

    assert pairs(*objects(source("old", False), source("new", False))) == {}
    found = pairs(*objects(source("old", True), source("new", True)))
    assert found == {"new1": ("old1", "guess"), "new2": ("old2", "guess")}


def test_tiny_functions_are_not_paired_for_being_alike():
    source = "int keep(void) { return 0; } int %s(void) { return 0; } int %s(int x) { return x %s; }"
    files = objects(
        source % ("gone", "plus", "+ 1"), source % ("fresh", "times", "* 3"), compiler="gcc -O2 -fno-ipa-icf"
    )
    assert pairs(*files) == {}


@pytest.fixture
def guessed():
    """Two objects in which `before` became `after`, and grew."""
    source = f"{NOINLINE} void %s(volatile int *p) {{ {WORK} %s }} void top(int *p) {{ %s(p); p[0] = 3; }}"
    return objects(source % ("before", "", "before"), source % ("after", MORE, "after"))


def test_a_guess_is_marked_in_every_format(guessed):
    (found,) = Diff(*guessed, *SIZE).rows("code_bytes")
    has(found, key={"module": "x.o", "name": "after"}, base_key={"module": "x.o", "name": "before"})
    has(found, paired_by="guess", verdict="regressed")
    has(
        Diff(*guessed, *SIZE).summary("code_bytes"),
        compared=2,
        only_base=0,
        only_head=0,
        renamed=1,
        guessed=1,
    )
    has(
        cli("diff", *guessed, *SIZE, "--format", "jsonl").lines[0],
        base_key=found["base_key"],
        paired_by="guess",
    )
    for more in ([], ["--why"]):
        table = csv.DictReader(io.StringIO(cli("diff", *guessed, *SIZE, "--format", "csv", *more).out))
        assert {(each["base_key.name"], each["paired_by"]) for each in table if each["name"] == "after"} == {
            ("before", "guess")
        }
    for format in ("text", "markdown"):
        text = cli("diff", *guessed, *SIZE, "--why", "--top=10", "--format", format).out
        *lines, command = [line for line in text.splitlines() if "after" in line]
        assert len(lines) >= 3
        assert all("guess" in line for line in lines)
        assert command.split() == ["optstat", "explain", *map(str, guessed), "after"]
        assert "guess" in cli(*command.split()[1:], "--format", format).out
    (cause, *_) = Diff(*guessed, *SIZE, "--why").comparison["why"]["causes"]
    has(cause["functions"][0], base_key=found["base_key"], paired_by="guess")


@pytest.mark.parametrize("name", ["before", "after"])
def test_explain_finds_a_renamed_function_by_either_name(guessed, name):
    answer = cli("explain", *guessed, name, "--format", "json").json
    assert (answer["key"]["name"], answer["base_key"]["name"], answer["paired_by"]) == (
        "after",
        "before",
        "guess",
    )
    assert "`before`, which is a guess" in answer["sentences"][-1]
    assert "only in" in cli("explain", *guessed, name, "--no-renames").out


def test_a_gate_decides_as_if_there_were_no_guess(guessed):
    runs = list(map(optstat.read, guessed))
    verdicts = set()
    for match, scope, strict in itertools.product(
        (None, "after|top"), ("max_each", "max_total"), (False, True)
    ):
        paired, plain = (
            optstat.gate(
                optstat.diff(*runs, metrics="code_bytes", match=match, renames=renames),
                strict=strict,
                **{scope: {"code_bytes": 64 if match else 1}},
            )
            for renames in (True, False)
        )
        assert (paired.passed, paired.judged, paired.unjudged) == (plain.passed, plain.judged, plain.unjudged)
        verdicts.add(paired.passed)
    assert verdicts == {True, False}
    result = cli("diff", *guessed, *SIZE, "--max-each", "code_bytes=1")
    assert result.status == 0
    assert "Gate passed: 1 row judged, 2 not judged (2 paired by a guess)." in result.out


def test_a_gate_holds_a_function_whose_signature_changed():
    base, head = listed(("f(int)", 10)), listed(("f(long)", 90))
    (failure,) = optstat.gate(optstat.diff(base, head), max_each={"code_bytes": 32}).failures
    assert (failure.base_key, failure.paired_by) == ({"module": "m.o", "name": "f(int)"}, "signature")


def test_a_stored_run_is_paired_alike_and_show_prints_no_sketch(guessed):
    for path, folder in zip(guessed, ("old", "new"), strict=True):
        printed = cli("show", path, "--format", "csv").out
        assert not any(name in printed for name in UNPRINTED)
        optstat.read(path).save(folder)
    assert pairs("old", "new") == {"after": ("before", "guess")}


@pytest.mark.parametrize("sketch", [None, "", "zz", "00ff"])
def test_a_run_without_usable_sketches_is_paired_by_its_hashes_alone(sketch):
    old, new = (f"#define LEAF {name}1\n#define MIDDLE {name}2\n{CHAIN}" for name in ("old", "new"))
    base, head = map(optstat.read, objects(old, new))
    table = base.tables["function"].without(UNPRINTED)
    if sketch is not None:
        table = replace(
            table, rows=table.rows.with_columns(pl.lit(sketch).alias(name) for name in (SKETCH, REFERENCES))
        )
    base = replace(base, tables={**base.tables, "function": table})
    assert pairs_in(optstat.diff(base, head)) == {"new1": ("old1", "code")}


def test_the_index_finds_the_partners_among_many_edited_functions():
    chance, count = random.Random(1), 300
    operations = ["add eax, {}", "xor ecx, {}", "mov [rdi + {}], eax", "imul edx, eax, {}", "cmp esi, {}"]
    bodies = [
        [chance.choice(operations).format(chance.randrange(999)) for _ in range(30)] for _ in range(count)
    ]
    for prefix, edit in (("old", []), ("new", ["neg eax", "not ecx"])):
        lines = [".intel_syntax noprefix"]
        for number in chance.sample(range(count), count):
            name = f"{prefix}{number}"
            lines += [
                f".type {name}, @function",
                f"{name}:",
                *bodies[number],
                *edit,
                "ret",
                f".size {name}, . - {name}",
            ]
        write(f"{prefix}.s", "\n".join(lines) + "\n")
        sh(f"clang --target=x86_64-linux-gnu -c {prefix}.s")
    assert pairs("old.o", "new.o") == {f"new{number}": (f"old{number}", "guess") for number in range(count)}


SERIALS = [
    "go()::'lambda{}'(int)::operator()(int) const",
    "go()::$_{}::operator()(int) const",
    "app::main::{{closure#{}}}",
    "main.run.func{}",
    "go::<lambda_{}>::operator()(int) const",
    "__cxx_global_var_init.{}",
]


def numbered(pattern, *sizes):
    """A Run of one family, numbered from 8 so that the order of text is not that of the numbers."""
    return listed(*((pattern.format(number), size, str(size)) for number, size in enumerate(sizes, 8)))


@pytest.mark.parametrize("pattern", SERIALS)
def test_a_serial_number_is_no_identity(pattern):
    assert changes(numbered(pattern, 10, 200, 30), numbered(pattern, 5, 10, 260, 30)) == [(0, 5), (200, 260)]


def test_a_family_is_paired_by_code_and_then_by_order_where_that_is_clear():
    pattern = SERIALS[0]
    base = numbered(pattern, 10, 200, 30)
    assert changes(base, numbered(pattern, 5, 10, 200, 30)) == [(0, 5)]
    assert changes(base, numbered(pattern, 30, 10, 200)) == []
    assert changes(base, numbered(pattern, 11, 260, 31)) == [(10, 11), (30, 31), (200, 260)]
    assert changes(base, numbered(pattern, 10, 5, 260, 30)) == [(0, 5), (0, 260), (200, 0)]
    assert changes(base, numbered(pattern, 5, 10, 200, 30), renames=False) == [
        (0, 30),
        (10, 5),
        (30, 200),
        (200, 10),
    ]


def test_a_number_in_a_name_that_is_no_symbol_is_meant():
    base, head = (
        report(f"{n}.jsonl", row("keep", code_bytes=1), row(f"layer.{n}", code_bytes=9)) for n in (1, 2)
    )
    assert pairs(base, head) == {}


def test_outlined_functions_are_paired_by_their_code_alone():
    base, head = (numbered("OUTLINED_FUNCTION_{}", *sizes) for sizes in ((8, 12, 16), (12, 40, 16)))
    assert changes(base, head) == [(0, 40), (8, 0)]


def test_the_numbers_of_static_variables_are_no_identity():
    base, head = (
        listed(*((f"count.{number}", size) for number, size in enumerate(sizes)), table="variable")
        for sizes in ((400, 4), (8, 400, 4))
    )
    assert changes(base, head) == [(0, 8)]


@pytest.mark.parametrize("compiler", ["g++ -Os", "clang++ -Os"])
def test_a_lambda_that_grew_behind_a_new_one_is_found_by_its_likeness(compiler):
    source = "void run(void (*)(volatile int *)); void go() { %s }"
    old, new = (
        source % "".join(f"run([](volatile int *p) {{ {body} }});" for body in bodies)
        for bodies in ([WORK, "*p = 2;"], ["*p += 1;", WORK + MORE, "*p = 2;"])
    )
    rows = Diff(*objects(old, new, "cpp", compiler), *SIZE).rows("code_bytes")
    lambdas = sorted((each["verdict"], each["paired_by"]) for each in rows if each["key"]["name"] != "_Z2gov")
    assert lambdas == [("only_head", None), ("regressed", "guess"), ("unchanged", "code")]


def test_an_alias_is_a_name_also_of_a_static():
    source = f"static {NOINLINE} void work(volatile int *p) {{ {WORK} %s }} void *keep = work;"
    alias = 'static void a_twin(volatile int *) __attribute__((alias("work"), used));'
    base, head = map(optstat.read, objects(source % "", source % MORE + alias))
    rows = optstat.diff(base, head, metrics="code_bytes", renames=False).rows
    assert rows.select("name", "verdict").rows() == [("a_twin", "regressed")]
    assert {optstat.explain(head, head, name).key["name"] for name in ("work", "a_twin")} == {"a_twin"}


@pytest.mark.parametrize(("own", "linkage"), [("a", ""), ("c", ""), ("c", "static")])
def test_a_gate_holds_an_alias_that_got_code_of_its_own(own, linkage):
    def source(*separate):
        first, *others = (name for name in "abc" if name not in separate)
        start = f"{linkage} __attribute__((used))"
        return "".join(
            [f"{start} void {first}(volatile int *p) {{ *p = 1; }}"]
            + [f'{start} void {name}(volatile int *) __attribute__((alias("{first}")));' for name in others]
            + [f"{start} void {name}(volatile int *p) {{ {WORK} }}" for name in separate]
        )

    comparison = optstat.diff(*map(optstat.read, objects(source(), source(own))), metrics="code_bytes")
    gate = optstat.gate(comparison, max_each={"code_bytes": "5%"}, strict=True)
    assert [(each.key["name"], each.base) for each in gate.failures] == [(own, 7)]
    assert (gate.judged, gate.unjudged) == (2, 0)
    (total,) = optstat.gate(comparison, max_total={"code_bytes": 0}).failures
    assert (total.base, total.head) == (7, 7 + gate.failures[0].head)


def test_two_lone_files_are_counterparts_in_every_table_and_group():
    for name, count in (("one", 4), ("two", 400)):
        write("s.c", f"volatile int v[{count}] = {{1}}; void _start(void) {{ for (;;) v[0]++; }}")
        sh(f"gcc -Os -static -nostdlib -fno-asynchronous-unwind-tables s.c -o {name}")
        sh(f"strip {name} -o {name}.stripped")
    has(
        Diff("one.stripped", "two.stripped").summary("data_bytes"), compared=1, base_total=16, head_total=1600
    )
    for options in (["--by", "module", *SIZE], ["--table", "mnemonic"]):
        assert not any(entry["only_base"] for entry in Diff("one", "two", *options).comparison["summary"])
