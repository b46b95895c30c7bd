"""Names are shortened only as far as they must be, keep their own name, and stay distinct."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from optstat.model.text.short_names import brief, shortened

NAME = (
    "a::Out lib::text::Writer<a::Sink<char, long>>::emit<unsigned long>(a::Out, a::Spec<char> const&) const"
)
SIGNS = [*"<>()[]{}`' ,*&.~/…#2日", "::", "operator", " const", "a", "Bc", " as ", "->", " + ", "vtable for "]

words = st.sampled_from(["a", "std", "detail", "Vector", "basic_format_context", "x1", "x2"])
types = st.recursive(
    st.sampled_from(["int", "unsigned long", "char const*", "a::B", "b::B", "void (*)(int)"]),
    lambda inner: st.builds(
        "{}::{}<{}>".format, words, words, st.lists(inner, min_size=1, max_size=3).map(", ".join)
    ),
    max_leaves=6,
)
lists = st.lists(types, max_size=3).map(", ".join)
arguments = lists.map(lambda text: f"<{text}>" if text else "")
scopes = st.lists(st.builds("{}{}::".format, words, arguments), max_size=3).map("".join)
own_names = st.sampled_from(
    ["f", "emit_integer", "~Vector", "operator<", "operator()", "operator->", "operator new[]"]
)


@st.composite
def functions(draw):
    """Draw (own name, demangled name) of a C++ or a Rust function."""
    if draw(st.booleans()):
        own = draw(st.sampled_from(["fmt", "drop_in_place"]))
        closure = draw(st.sampled_from(["", "::{closure#0}", "::{closure#1}::{closure#0}"]))
        return own, f"<{draw(types)} as core::{draw(words)}>::{own}::<{draw(types)}>{closure}"
    own, returned = draw(own_names), draw(st.one_of(st.just(""), types.map("{} ".format)))
    qualifiers = draw(st.sampled_from(["", " const", " const &"]))
    return own, f"{returned}{draw(scopes)}{own}{draw(arguments)}({draw(lists)}){qualifiers}"


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (len(NAME), NAME),
        (len(NAME) - 1, NAME.removeprefix("a::Out ")),
        (90, "lib::text::Writer<Sink<char, long>>::emit<unsigned long>(Out, Spec<char> const&) const"),
        (76, "lib::text::Writer<Sink<…>>::emit<unsigned long>(Out, Spec<…> const&) const"),
        (57, "lib::text::Writer<Sink<…>>::emit<unsigned long>(…) const"),
        (32, "lib::text::Writer<…>::emit<…>(…)"),
        (24, "…::Writer<…>::emit<…>(…)"),
        (13, "…::emit<…>(…)"),
        (4, "emit"),
    ],
)
def test_a_name_loses_its_return_type_then_its_lists_then_its_scopes(width, expected):
    assert shortened([NAME], width) == [expected]


def test_what_tells_names_apart_is_kept():
    names = [
        f"void lib::sort<lib::Iterator<lib::Element, {kind}, lib::Allocator>>(int*, int*)"
        for kind in ("int", "long")
    ]
    assert shortened(names, 21) == ["lib::sort<…int…>(…)", "lib::sort<…long…>(…)"]
    names = ["a::B::size_of_the_buffer(unsigned long)", "a::B::size_of_the_buffer(unsigned long) const"]
    assert shortened(names, 34) == ["a::B::size_of_the_buffer(…)", "a::B::size_of_the_buffer(…) const"]
    names = [f"core::ptr::drop_in_place::<{module}::de::Error>" for module in ("serde", "toml")]
    assert shortened(names, 28) == ["…::drop_in_place::<serde…>", "…::drop_in_place::<toml…>"]


def test_the_kept_word_is_whole_and_tells_something():
    names = [f"std::{inline}time_get<char, std::iterator<char>>::year(int&)" for inline in ("__cxx11::", "")]
    assert "__cxx11" in shortened(names, 32)[0]
    names = [f"std::filesystem::remove(std::filesystem::path const&{more})" for more in (", std::error&", "")]
    assert "error&" in shortened(names, 24)[0]
    names = [f"void lib::call<lib::Holder, setup()::$_{number}, lib::Allocator>(int)" for number in (1, 2)]
    assert shortened(names, 19) == ["lib::call<…$_1…>(…)", "lib::call<…$_2…>(…)"]


def test_a_closure_keeps_its_function_and_a_section_its_kind():
    closure = "library::each<int>(int, long)::'lambda'(int)::operator()(int) const"
    assert shortened([closure], 30) == ["…::each<…>(…)…::operator()(…)"]
    assert shortened([".text.library::detail::run(int, long)"], 16) == [".text.…::run(…)"]
    assert shortened(["lib::f(unsigned long) + lib::g(unsigned long)"], 22) == ["lib::f(…) + lib::g(…)"]


def test_other_text_loses_its_middle_but_not_what_differs():
    assert shortened(["src/library/parser/tokens.c"], 11) == ["src/l…ens.c"]
    assert shortened(["libinterpreter.a(util.o)"], 17) == ["libinter…(util.o)"]
    first, second = shortened(["src/library/one/parser/tokens.c", "src/library/two/parser/tokens.c"], 15)
    assert "one" in first and "two" in second and len(first) == len(second) == 15
    assert cell_len(shortened(["日本語" * 9], 11, length=cell_len)[0]) <= 11


def test_an_own_name_that_is_too_wide_gets_the_overflow():
    names = ["lib::a_function_with_a_long_name(unsigned long, char)", "a_plain_function_with_a_long_name"]
    assert shortened(names, 20, overflow=36) == ["lib::a_function_with_a_long_name(…)", names[1]]
    assert shortened(["a" * 5000], 5, overflow=9) == ["aaaa…aaaa"]


def test_a_sentence_has_no_more_of_a_name_than_tells_it_apart():
    sorts = [f"void std::stable_sort<{kind}*>({kind}*, {kind}*)" for kind in ("int", "long")]
    assert brief(sorts[:1]) == ["std::stable_sort<…>"]
    assert brief([*sorts, "f(int)"]) == ["std::stable_sort<int*>", "std::stable_sort<long*>", "f(int)"]


@given(st.lists(functions(), min_size=1, max_size=6), st.integers(4, 200))
def test_the_own_name_stays_and_distinct_names_stay_distinct(drawn, width):
    names = [name for _, name in drawn]
    short = shortened(names, width)
    assert len(set(short)) == len(set(names)) == len(set(zip(names, short, strict=True)))
    for (own, name), text in zip(drawn, short, strict=True):
        assert own in text
        assert text == name or len(name) > width


@given(functions(), st.integers(60, 200))
def test_a_lone_name_fits(drawn, width):
    assert len(shortened([drawn[1]], width)[0]) <= width


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from(SIGNS), max_size=25).map("".join), max_size=5), st.integers(1, 30))
def test_any_texts_can_be_shortened_and_stay_distinct(texts, width):
    for short in (shortened(texts, width), shortened(texts, width, overflow=40), brief(texts)):
        assert len(set(short)) == len(set(texts))
