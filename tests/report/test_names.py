"""No output for people shows a mangled name or two rows that look the same. Machine output keeps the symbol."""

import re
import subprocess

import pytest

import optstat
from optstat.code.functions.names import demangled, stable_name
from optstat.code.functions.readable import readable_names, with_readable_symbols

from support import cli, need, sh, write

MANGLED = re.compile(r"_Z[A-Z0-9]|\?\w+@|\?\?[$0-9_]")
SOURCE = """
void log(const volatile void *);
namespace company { namespace text { namespace detail {
struct output_iterator {}; template <class> struct digit_grouping {}; template <class> struct format_options {};
template <class T> __attribute__((noinline))
output_iterator emit_integer(output_iterator o, volatile T *p, const format_options<char> &, const digit_grouping<char> &) { BODY; return o; }
struct Base { virtual ~Base(); };
struct Shape : virtual Base { ~Shape(); volatile int *p; };
Shape::~Shape() { BODY; }
int table_of_widths[SIZE] = {1};
void a_function_whose_own_name_is_wider_than_the_column_that_it_is_in(volatile int *p) { BODY; }
void caller(volatile long *p, volatile short *q) { emit_integer({}, p, {}, {}); if (SIZE > 4) emit_integer({}, q, {}, {}); }
template output_iterator emit_integer(output_iterator, volatile short *, const format_options<char> &, const digit_grouping<char> &);
} } }
"""
COMMANDS = [
    "diff {a} {b} --why --max-each code_bytes=0 --top 50",
    "diff {a} {b} --table section --table variable --top 50",
    "show {a} --table function --table section --table variable --top 50",
    "ops {a}",
    "history {a} {a} {a} {b} {b} {b}",
    "explain {a} {b} caller",
]


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    """Return the paths of two builds of SOURCE as ELF objects, and of two as MSVC's."""
    need("clang++")
    folder = tmp_path_factory.mktemp("names")
    write(folder / "n.cpp", SOURCE)
    built = {}
    for target in ("x86_64-linux-gnu", "x86_64-pc-windows-msvc"):
        for side, flags in (("a", "-DSIZE=4 '-DBODY=*p=1'"), ("b", "-DSIZE=9 '-DBODY=*p=p[1]%7;log(p)'")):
            path = built.setdefault(target, {})[side] = folder / target / side / "n.o"
            path.parent.mkdir(parents=True)
            sh(
                f"clang++ -target {target} -O2 -ffunction-sections -fdata-sections {flags} -c {folder}/n.cpp -o {path}"
            )
    return built


@pytest.fixture
def elf(sides):
    return sides["x86_64-linux-gnu"]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_output_for_people_is_mangled(sides, command):
    for paths, format in zip(sides.values(), ("text", "markdown"), strict=True):
        result = cli(*command.format(**paths).split(), "--format", format)
        assert result.status < 2 and re.search("emit_integer|table_of_widths", result.out), result
        assert not MANGLED.search(result.out + result.err)


def test_a_page_is_not_mangled_and_keeps_the_whole_name(elf):
    page = cli(*COMMANDS[0].format(**elf).split(), "--format", "html").out
    assert not MANGLED.search(page)
    assert re.search(r'title="company::text::detail::output_iterator company::[^"]*emit_integer', page)


def test_machine_output_keeps_the_symbol(elf):
    for format in ("json", "csv"):
        assert "_ZN7company4text6detail5ShapeD0Ev" in cli("diff", elf["a"], elf["b"], "--format", format).out


@pytest.mark.parametrize("width", [60, 100, 200])
def test_rows_differ_and_keep_their_own_names(elf, width):
    text = optstat.render(optstat.diff(*map(optstat.read, elf.values())), top=50, width=width)
    listed = text.partition("Largest regressions: code_bytes\n")[2].partition("\n\n")[0].split("\n")[1:]
    names = [line[2:].split("  ")[0] for line in listed if line[2] != " "]
    assert len(names) == len(set(names)) and max(map(len, listed)) <= width
    assert sum("emit_integer" in name for name in names) == 2
    assert any(name.endswith("[deleting]") for name in names)
    assert "a_function_whose_own_name_is_wider_than_the_column_that_it_is_in" in "".join(names)


def test_explain_takes_a_name_as_a_report_prints_it(elf):
    def found(name):
        return cli("explain", elf["a"], elf["b"], name, "--format", "json").json["key"]["name"]

    assert "emit_integerIs" in found("…::emit_integer<short>(…)")
    assert found("company::text::detail::Shape::~Shape() [deleting]").endswith("5ShapeD0Ev")
    cli("explain", elf["a"], elf["b"], "~Shape").refuses("~Shape() [complete]", "~Shape() [base]")


def test_symbols_that_are_demangled_alike_get_a_mark():
    assert readable_names(["_ZN2D2D0Ev", "_ZN2D2D1Ev", "_ZN2D2D2Ev", "_ZN2D2C2Ev", "f"]) == [
        *(f"D2::~D2() [{kind}]" for kind in ("deleting", "complete", "base")),
        "D2::D2()",
        "f",
    ]
    assert readable_names(["_ZThn8_N1A1fEv", "_ZThn16_N1A1fEv"]) == [
        f"non-virtual thunk to A::f() [offset {offset}]" for offset in (-8, -16)
    ]
    rust = [f"_ZN4core3ptr4drop17h{digit * 16}E" for digit in "12"]
    assert readable_names(rust) == ["core::ptr::drop [h111111]", "core::ptr::drop [h222222]"]
    statics = readable_names(["_ZZ1fvE1x", "_ZZ1fvE1x_0", "_ZZ1fvE1x_1"])
    assert len(set(statics)) == 3 and readable_names(["_ZZ1fvE1x_1", "_ZZ1fvE1x_0"]) == statics[:0:-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".text.unlikely._Z1fIiEvT_", ".text.unlikely.f<int>(int)"),
        ("bl __Z1fi", "bl f(int)"),
        ("call [__imp_?f@@YAHH@Z]", "call [__imp_f(int)]"),
        ("lea rax, [_ZN1a1xE+0x10] _Z1fi.cold", "lea rax, [a::x+0x10] f(int).cold"),
        ("call void @_Z1fi(i32 1)", 'call void @"f(int)"(i32 1)'),
        ("in _RNvCs1234_7mycrate3foo.", "in mycrate::foo."),
        ("_ZN10_$LT$T$GT$1f17h0123456789abcdefE", "<T>::f"),
        ("out/_Z1fi _Z1fi.o MY_Z1fi _Reset what?f@", None),
    ],
)
def test_symbols_in_a_text_are_demangled(text, expected):
    assert with_readable_symbols([text]) == [expected or text]


def test_a_symbol_that_only_gnu_knows_is_demangled():
    need("c++filt")
    symbol = "_Z1fIcEPT_NSt11conditionalIXsrSt7is_sameIS0_cE5valueEilE4typeE"
    assert demangled(symbol) == subprocess.check_output(["c++filt", symbol], text=True).strip() != symbol
    assert demangled("_ZN1a1fEQ?") == "a::f(…)"
    assert demangled("_Zfoo") is None


def test_a_rust_name_that_a_linker_demangled_loses_its_hashes():
    for name in ("core::fmt::write::h0123456789abcdef", "core[1a2b3c4d5e6f7a8b]::fmt::write"):
        assert demangled(name) == stable_name(name) == "core::fmt::write"
    assert demangled("a::f(int)") is None
