"""Demangled names are split into their parts. Each name is spelled as a real demangler spells it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optstat.code.functions.names import demangled
from optstat.model.text.name_parts import NameParts, namespace_of, parts_of, template_of, without_signature

# Bars divide role, return type, scopes (between semicolons), own name, arguments, parameters, qualifiers and notes.
SPLITS = {
    "main": "|||main||||",
    "a b": "|||a b||||",
    "virtual thunk to int a::B<int>::f<char>(long) const (.cold)": "virtual thunk to |int|a;B<int>|f|<char>|(long)| const| (.cold)",
    "guard variable for (anonymous namespace)::f(int)::c": "guard variable for ||(anonymous namespace);f(int)|c||||",
    "typeinfo for void (*)(a::E)": "typeinfo for |||void (*)(a::E)||||",
    "A::operator<(A const&) const &": "||A|operator<||(A const&)| const &|",
    "bool operator<<int>(A<int>)": "|bool||operator<|<int>|(A<int>)||",
    "bool A::operator<<<int>(int)": "|bool|A|operator<<|<int>|(int)||",
    "A::operator->()": "||A|operator->||()||",
    "A::operator()(int)": "||A|operator()||(int)||",
    "A::operator new[](unsigned long)": "||A|operator new[]||(unsigned long)||",
    "A::operator b::C<int, long>() const": "||A|operator b::C<int, long>||()| const|",
    "A::operator void (*)(int)() const": "||A|operator void (*)(int)||()| const|",
    "a::my_operator<int>(int)": "||a|my_operator|<int>|(int)||",
    "int (*a::f<char>(char))(long)": "|int (*)(long)|a|f|<char>|(char)||",
    "int (&a::f<int>(int)) [3]": "|int (&) [3]|a|f|<int>|(int)||",
    "decltype(fp < fp0) a::f<int>(int, int)": "|decltype(fp < fp0)|a|f|<int>|(int, int)||",
    "I<(3 > 2)> f<3>(I<3 < 2>)": "|I<(3 > 2)>||f|<3>|(I<3 < 2>)||",
    "A::g() const::'lambda'(int)::operator()(int) const": "||A;g() const;'lambda'(int)|operator()||(int)| const|",
    "f[abi:cxx11](int) [clone .isra.0] [a.so]": "|||f[abi:cxx11]||(int)|| [clone .isra.0] [a.so]",
    "<a::V<T> as b::D>::f::<fn(u8) -> u8>": "||<a::V<T> as b::D>|f|::<fn(u8) -> u8>|||",
    "a::f::<u8>::{closure#0}": "||a;f::<u8>|{closure#0}||||",
    "core::num::<impl a::D for usize>::fmt": "||core;num;<impl a::D for usize>|fmt||||",
    "public: int __cdecl a::B<int>::operator int(void) const": "|public: int __cdecl|a;B<int>|operator int||(void)| const|",
    "int `int __cdecl a::f(int)'::`2'::c": "|int|`int __cdecl a::f(int)';`2'|c||||",
    "void * __cdecl B::`scalar deleting dtor'(unsigned int)": "|void * __cdecl|B|`scalar deleting dtor'||(unsigned int)||",
    "net/http.(*Server).Serve": "||net/http;(*Server)|Serve||||",
    "slices.Sort[go.shape.[]a/b.C]": "||slices|Sort|[go.shape.[]a/b.C]|||",
}
SIGNS = [*"<>()[]{}`' ,*&.~/", "::", "operator", "const", "a", "Bc", " as ", "->", "vtable for "]


@pytest.mark.parametrize(("name", "expected"), SPLITS.items())
def test_a_name_is_split_into_its_parts(name, expected):
    parts = parts_of(name)
    assert "|".join(parts._replace(scopes=";".join(parts.scopes))[:-1]) == expected


@pytest.mark.parametrize(
    ("name", "namespace", "template"),
    [
        ("f(int)", None, "f"),
        ("f.resolver", None, "f.resolver"),
        ("f(a::B)::'lambda'()::operator()() const", None, "f::'lambda'::operator()"),
        ("a::B std::vector<int>::assign<int*>(int*)", "std", "std::vector::assign"),
        ("Box<a::B>::get[abi:cxx11]() const::x", "Box", "Box::get::x"),
        ("vtable for a::B<int>", "a", "vtable for a::B"),
        ("int __cdecl `anonymous namespace'::f(int)", "(anonymous namespace)", "`anonymous namespace'::f"),
        ("int `int __cdecl a::f<int>(int)'::`2'::c", "a", "a::f::`2'::c"),
        ("<&hir::Path<u8> as core::Debug>::fmt", "hir", "<&hir::Path as core::Debug>::fmt"),
        ("<[u8] as core::Debug>::fmt", "core", "<[u8] as core::Debug>::fmt"),
        ("<u8 as <[_]>::to_vec_in::Convert>::f", None, "<u8 as <[_]>::to_vec_in::Convert>::f"),
        ("core::ptr::drop_in_place::<a::B>", "core", "core::ptr::drop_in_place"),
        ("a.org/b/c.(*List[go.shape.int]).Add", "a.org/b/c", "a.org/b/c.(*List).Add"),
    ],
)
def test_a_name_has_a_namespace_and_a_template(name, namespace, template):
    assert (namespace_of(name), template_of(name)) == (namespace, template)


@pytest.mark.parametrize(
    ("symbol", "crate"),
    [
        ("_RNvMsD_NtCsgEmfK2I1SDS_4core3numy16from_ascii_radix", "core"),
        ("_RNvXNvMC5allocSp9to_vec_inhNtB2_10ConvertVec6to_vec", "alloc"),
        ("_RNvMNtC5alloc5sliceSNtC3app4Item4sort", "alloc"),
        ("_RNvXC3apphNtNtC4core3fmt5Debug3fmt", "app"),
        ("_RNvXC3appNtC3hir4PathNtC3app5Shape4area", "hir"),
    ],
)
def test_a_method_of_a_built_in_type_belongs_to_the_crate_that_defines_it(symbol, crate):
    assert namespace_of(demangled(symbol), symbol) == crate


def test_a_conversion_to_a_type_that_no_demangler_reads_keeps_its_class():
    symbol = "_ZNKSt13__facet_shims12__any_stringcvSbIT_St11char_traitsIS1_ESaIS1_EEIcEEv"
    parts = parts_of(demangled(symbol))
    assert parts.scopes == ("std", "__facet_shims", "__any_string")
    assert parts.own_name.startswith("operator ")


def test_a_plain_dotted_name_is_go_only_on_request():
    assert (namespace_of("main.run"), namespace_of("main.run", is_go=True)) == (None, "main")


def test_signature_and_inline_namespaces_are_left_out():
    assert without_signature("int fmt::v10::f<std::__1::S>(int) const") == "fmt::f<std::S>"
    assert without_signature("fmt::v11::f[abi:cxx11](long)::x") == "fmt::f::x"
    assert without_signature("v1::f(int)") == "v1::f"


@given(st.lists(st.sampled_from(SIGNS), max_size=30).map("".join), st.booleans())
def test_any_text_can_be_split(text, is_go):
    parts = parts_of(text, is_go=is_go)
    assert isinstance(parts, NameParts)
    assert parts.own_name in text or parts.return_type
    namespace_of(text, is_go=is_go), template_of(text, is_go=is_go), without_signature(text)
