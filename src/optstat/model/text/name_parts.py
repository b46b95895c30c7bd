"""Split a demangled C++, Rust or Go name into its parts, and name the groups that it belongs to.

The spellings of LLVM's, GNU's and MSVC's demanglers are understood. Any other text is a name without parts.
"""

import re
from typing import NamedTuple

from optstat.model.text.name_syntax import HIDDEN, bracketed, follows_a_name, outline

ANONYMOUS = ("(anonymous namespace)", "`anonymous namespace'")
PARAMETER_LIST = r"\((?:[^()]|\([^()]*\))*\)( const)?$"  # at the end of a demangled name

# Function pointers in a return type, and Rust's `<<T as A>::B as C>`, are looked into this many levels deep.
_DEEPEST = 16
_IS_PLAIN = re.compile(r"[\w$]*").fullmatch
_ROLE = re.compile(
    r"(?:(?:(?:non-virtual|virtual|covariant return) thunk to|(?:construction )?vtable for|VTT for"
    r"|typeinfo(?: name| fn)? for|guard variable for|reference temporary(?: #\d+)? for"
    r"|(?:non-)?transaction clone for|thread-local \w+ routine for|TLS \w+ function for"
    r"|invocation function for block in|template parameter object for|\[thunk\]:) )+"
    r"|(?:\.[A-Za-z_][\w-]*)+[.$](?=[^\W\d]|[(<])"  # the section of one function, such as `.text.`
)
# These follow a name: the marks of clones, a symbol's version, a profile's binary, and a repeat's number.
_NOTE = re.compile(r" \(_+\)| \[_+\]|(?:(?<=[)>\]])|(?<= const))(?:\.[\w.]+|@[\w.@]+|#\d+)| requires .*")
_SIGNATURE = re.compile(r"(?<=\S)(\(_*\))((?: ?(?:const|volatile|(?:__)?restrict|noexcept|__ptr64|&&?))*)$")
_QUALIFIED_CALL = re.compile(r"\)(?: const| volatile| &&?)+$")
_CONVERSION = re.compile(r"\boperator(?:<_*>)? .*?(?=\((?:|____)\)(?![(\[])|$)")
_DECLARATOR = re.compile(r"(?<=[ *&])\(_+\)(\(_*\)(?: const| noexcept)*| ?(?:\[_*\])+)")
_POINTER = re.compile(r"(?:__\w+ )?(?:\S+?::(?=\*))?[*&]+(?: ?const\b)? ?")
_TYPE = re.compile(r".* (?!`_*'$|(?:const|volatile|restrict|&&?)(?: const| volatile| &&?)*::)[*&]*")
_SEPARATOR = re.compile(r"::(?!<)|::(?=<impl )|::(?=<lambda_|<unnamed-)")
_ARGUMENTS = re.compile(r"(?<=[^:])(?:::)?<_*>$")
_GO_PACKAGE = re.compile(r"(?:[\w.~%-]+/)*[\w~%-]+(?=\.[\w(])")
_GO_ONLY = re.compile(r"/|\.\(\*|\w\[")
_RUST_PATH = re.compile(r"(?<![\w:])[^\W\d]\w*(?=(?:\[[0-9a-f]+\])?::)")
_BEFORE_RUST_TYPE = re.compile(r"<(?:&|\*const |\*mut |mut |dyn )*")
# A v0 symbol opens with the tags of its nested paths and impls, and then names the crate that defines it.
_V0_CRATE = re.compile(r"_R(?:I|N[A-Za-z]|[MX](?:s[^\W_]*_)?)*C(?:s[^\W_]*_)?(\d{1,3})_?")
# A symbol does not say that a namespace is inline. These are the spellings that libraries give to theirs.
PLAIN_VERSION = r"v\d+(?:_\d+)*"  # Ordinary namespaces are called so too.
INLINE_NAMESPACE = (
    rf"(?:_?{PLAIN_VERSION}|_V\d+(?:_\d+)*|__(?:ndk|cxx)?\d+|__Cr|lts_\d[\d_]*|icu_\d+|\w*abi_v?\d\w*)"
)
_INLINE_NAMESPACE = re.compile(rf"::{INLINE_NAMESPACE}(?=::)|\[abi:\w+\]")


class NameParts(NamedTuple):
    """A NameParts is a demangled name in pieces, each as the name spells it, and empty where it has none.

    `virtual thunk to int a::B<int>::f<char>(long) const (.cold)` has every one of them, in this order.
    """

    role: str = ""
    """What the symbol is to the thing that it names, such as `vtable for `."""
    return_type: str = ""
    """All that precedes the name. In MSVC's spelling that includes access and calling convention."""
    scopes: tuple[str, ...] = ()
    """Namespaces, classes and enclosing functions, outermost first, with their arguments and parameters."""
    own_name: str = ""
    arguments: str = ""
    """The template arguments of the own name, such as `<int>`, Rust's `::<u8>` or Go's `[int]`."""
    parameters: str = ""
    qualifiers: str = ""
    notes: str = ""
    """What a tool has appended, such as ` (.cold)` or ` [libc.so.6]`."""
    separator: str = "::"

    @property
    def qualified(self) -> str:
        """The scopes, the own name and its template arguments, such as `a::B<int>::f<char>`."""
        return self.separator.join((*self.scopes, self.own_name)) + self.arguments


def parts_of(name: str, *, is_go: bool = False) -> NameParts:
    """Split a demangled name into its parts. Text that is no such name is returned as the own name.

    Go's `main.run` looks like a name that a C compiler makes up, so it is split only with `is_go`.
    """
    if _IS_PLAIN(name):
        return NameParts(own_name=name)
    if "::" not in name and _GO_PACKAGE.match(name) and (is_go or _GO_ONLY.search(name)):
        return _go_parts(name)
    role = found[0] if (found := _ROLE.match(name)) else ""
    text = name[len(role) :]
    flat = outline(text)
    if "operator" in flat:
        flat = _CONVERSION.sub(lambda operator: HIDDEN * len(operator[0]), flat)
    text, flat, pointer_type = _without_declarators(text, flat)
    end = _start_of_notes(flat)
    notes, parameters, qualifiers = text[end:], "", ""
    if signature := _SIGNATURE.search(flat, max(flat.rfind("(", 0, end), 0), end):
        parameters, qualifiers = text[signature.start() : signature.end(1)], signature[2]
        end = signature.start()
    has_type = signature or "::" in flat
    start = found.end() if has_type and (found := _TYPE.match(flat, 0, end)) and found.end() < end else 0
    return_type = pointer_type or text[:start].rstrip()
    scopes = []
    for separator in _SEPARATOR.finditer(text if "::<" in flat else flat, start, end):
        if flat[separator.start()] == ":":
            scopes.append(text[start : separator.start()])
            start = separator.end()
    own_end = found.start() if (found := _ARGUMENTS.search(flat[start:end])) else end - start
    own_name, arguments = text[start : start + own_end], text[start + own_end : end]
    if not own_name or own_name[0] == "(":  # It names a type such as `void (*)(int)`, or nothing.
        return NameParts(role, own_name=name[len(role) :])
    return NameParts(role, return_type, tuple(scopes), own_name, arguments, parameters, qualifiers, notes)


def _start_of_notes(flat: str) -> int:
    """Return where the notes begin that end the outline of a name, or its length if it has none."""
    start, end = len(flat), -1
    for note in _NOTE.finditer(flat):
        start = start if note.start() == end else note.start()
        end = note.end()
    return start if end == len(flat) else len(flat)


def _without_declarators(text: str, flat: str) -> tuple[str, str, str]:
    """Take a name out of a type that surrounds it, and return the name, its outline and the type.

    `int (*f(char))(long)` gives `f(char)` and `int (*)(long)`. The type is empty for any other name.
    """
    before = after = ""
    for _ in range(_DEEPEST):
        found = _DECLARATOR.search(flat) if ")(" in flat or "]" in flat else None
        if not found:
            break
        inner = text[found.start() + 1 : found.start(1) - 1]
        pointer = _POINTER.match(outline(inner))
        if not pointer or pointer.end() == len(inner):
            break
        before += text[: found.start() + 1] + inner[: pointer.end()]
        after = text[found.start(1) - 1 : found.end()] + after
        text = inner[pointer.end() :] + text[found.end() :]
        flat = outline(text)
    return text, flat, before + after


def _go_parts(name: str) -> NameParts:
    """Split a Go name such as `net/http.(*Server).Serve`. Its first scope is the package's whole path."""
    flat = outline(name)
    end = len(flat.partition(" ")[0])
    package = _GO_PACKAGE.match(name)
    dots = [place for place in range(package.end() if package else 0, end) if flat[place] == "."]
    *scopes, last = (name[dot + 1 : stop] for dot, stop in zip([-1, *dots], [*dots, end], strict=True))
    own_name, bracket, rest = last.partition("[")
    if not own_name:
        return NameParts(own_name=name)
    return NameParts("", "", tuple(scopes), own_name, bracket + rest, notes=name[end:], separator=".")


def namespace_of(name: str, symbol: str = "", *, is_go: bool = False) -> str | None:
    """Return the outermost namespace of a demangled name, its crate or its Go package, or None if global.

    A symbol does not tell a class from a namespace, so a class outside any namespace counts as one. Rust's
    `<T as Trait>::f` belongs to the crate of `T`. If `T` is built in or generic, it belongs to the crate
    that a v0 `symbol` names, or else to the first one in the name.
    """
    parts = parts_of(name, is_go=is_go)
    if not parts.scopes:
        return None
    outermost = parts.scopes[0]
    if outermost in ANONYMOUS:
        return ANONYMOUS[0]
    if outermost.startswith("<"):
        return _crate_of(outermost, symbol)
    if function := quoted_function(outermost):
        return namespace_of(function)
    if parts.separator == "::" and "(" in outline(outermost):  # The name is local to a global function.
        return None
    return re.split(r"[<\[]", outermost, maxsplit=1)[0] or None


def _crate_of(scope: str, symbol: str) -> str | None:
    """Return the crate of a Rust function whose outermost scope is `<T>` or `<T as Trait>`."""
    first = _RUST_PATH.search(scope)
    is_of_type = first and _BEFORE_RUST_TYPE.fullmatch(scope, 0, first.start())
    if not is_of_type and (length := _V0_CRATE.match(symbol)):
        return symbol[length.end() : length.end() + int(length[1])]
    return first[0] if first else None


def template_of(name: str, *, is_go: bool = False) -> str:
    """Return a demangled name without return type, template arguments, parameters and ABI tags.

    All instances of a template give the same: `void std::vector<int>::assign<int*>(int*, int*)` gives
    `std::vector::assign`. So do the overloads of a function.
    """
    parts = parts_of(name, is_go=is_go)
    if parts.separator == ".":
        return ".".join(re.sub(r"\[.*\]", "", part) for part in (*parts.scopes, parts.own_name))
    return parts.role + "::".join(_bare(part, _DEEPEST) for part in (*parts.scopes, parts.own_name))


def _bare(part: str, depth: int) -> str:
    """Return one scope without its arguments and parameters. Rust's `<Vec<T> as Drop>` is `<Vec as Drop>`."""
    if _IS_PLAIN(part) or not depth or part in ANONYMOUS:
        return part
    if function := quoted_function(part):
        return template_of(function)
    kept, done = "", 0
    for start, end in bracketed(part):
        kept += part[done:start]
        if part[start] in "{`":
            kept += part[start:end]
        elif follows_a_name(part, start):
            kept = kept.removesuffix("::")
        else:
            kept += part[start] + _bare(part[start + 1 : end - 1], depth - 1) + part[end - 1]
        done = end
    return kept if _QUALIFIED_CALL.search(part) else kept + part[done:]


def quoted_function(scope: str) -> str | None:
    """Return the function in a scope that MSVC spells as a whole declaration in quotes, or else None."""
    is_function = scope.startswith("`") and scope.endswith("'") and "(" in scope
    return scope[1:-1] if is_function and scope.count("`") < _DEEPEST else None


def without_inline_namespaces(name: str) -> str:
    """Return a demangled name without ABI tags and versioned namespaces such as `v10`, `__1` or `__cxx11`."""
    return _INLINE_NAMESPACE.sub("", name)


def without_signature(name: str) -> str:
    """Return what a demangled name keeps when its function's signature or inline namespace changes.

    That is its role, scopes, own name and template arguments: `int fmt::v10::f<char>(int) const` gives
    `fmt::f<char>`. A function that the name is local to loses its parameters too.
    """
    parts = parts_of(without_inline_namespaces(name))
    scopes = tuple(
        parts_of(scope).qualified if scope.endswith((")", " const")) else scope for scope in parts.scopes
    )
    return parts.role + parts._replace(scopes=scopes).qualified
