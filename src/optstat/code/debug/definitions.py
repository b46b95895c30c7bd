"""Walk DWARF once, and collect the functions, variables and inlined calls that have an address."""

from collections import defaultdict
from ctypes import byref, c_void_p
from typing import NamedTuple

from optstat.code.debug import libdw
from optstat.code.debug.findings import DamagedDebugError
from optstat.code.debug.libdw import Attribute, Entry
from optstat.code.debug.paths import SourceFile

# The numbers are the tags, attributes, forms, operations and languages of the DWARF 5 standard.
_SUBPROGRAM, _VARIABLE, _INLINED_CALL, _NAMESPACE = 0x2E, 0x34, 0x1D, 0x39
_SCOPES = frozenset({_NAMESPACE, 0x0B, 0x1E, 0x1A, 0x25, 0x32})  # Also blocks of any kind, and modules.
_TYPES = frozenset({0x02, 0x04, 0x13, 0x17})  # Classes, enumerations, structures and unions.
_NAMING = _SCOPES | _TYPES | {_SUBPROGRAM}
_UNNAMED = {_NAMESPACE: "(anonymous namespace)"}
_ARTIFICIAL, _SPECIFICATION, _CALLED_IN = 0x34, 0x47, 0x58
_LOCATION, _NAME, _LINE_TABLE, _COMPILE_DIRECTORY, _ABSTRACT_ORIGIN = 0x02, 0x03, 0x10, 0x1B, 0x31
_DECLARED_IN, _DECLARATION, _LINKAGE_NAME, _OLD_LINKAGE_NAME = 0x3A, 0x3C, 0x6E, 0x2007
_EXPRESSION_FORMS = frozenset({0x03, 0x04, 0x09, 0x0A, 0x18})
_ADDRESS, _PLUS_CONSTANT, _STACK_VALUE = 0x03, 0x23, 0x9F
_INDEXED_ADDRESSES, _THREAD_LOCALS = (0xA1, 0xFB), (0x9B, 0xE0)
_RUST = 0x1C

_MOST_NESTING = 500
_MOST_REFERENCES = 16
_LINK_TIME_UNIT = "<artificial>"  # gcc puts the code that it makes while linking in units of this name.


class Definition(NamedTuple):
    """A Definition is a function or a variable. `size` is that of one range of its code, or 0 for data."""

    entry: Entry
    size: int


class InlinedCall(NamedTuple):
    """An InlinedCall is one copy of a function's code inside another function."""

    callee: Entry
    caller: int  # The place of the entry of the function that holds the code.
    depth: int
    ranges: list[tuple[int, int]]


class Definitions:
    """A Definitions holds what one file's DWARF defines, and tells the name and the source of each.

    It can be used only while `dwarf` is open. Inlined calls are collected only `with_inlined_calls`.
    """

    def __init__(self, dwarf: c_void_p, *, with_inlined_calls: bool) -> None:
        self.functions: defaultdict[int, list[Definition]] = defaultdict(list)  # By each range's start.
        self.variables: defaultdict[int, list[Definition]] = defaultdict(list)  # By address.
        self.thread_locals: list[Entry] = []
        self.inlined_calls: list[InlinedCall] = []
        self.units: list[Entry] = []
        self.missing_split_units: list[Entry] = []
        self._with_inlined_calls = with_inlined_calls
        self._tops: dict[int, Entry] = {}  # By unit. For a split unit it is the skeleton, with the lines.
        self._main_files: dict[int, SourceFile] = {}
        self._files: dict[tuple[int, int], SourceFile] = {}
        self._split_tops: dict[int, Entry] = {}
        self._parents: dict[int, Entry] = {}  # Those of scopes and functions, which name inlined functions.
        for top, parent in libdw.compile_units(dwarf):
            self.units.append(top)
            if parent is None:
                self.missing_split_units.append(top)
                continue
            self._tops[parent.unit] = top
            self._split_tops[top.unit] = parent
            # Other compilers define a method outside its type, unless the type is local to a function.
            enters_types = with_inlined_calls or libdw.library().dwarf_srclang(byref(parent)) == _RUST
            self._walk(parent, 0, 0, enters_types)

    def _walk(self, parent: Entry, caller: int, depth: int, enters_types: bool) -> None:
        """Collect the definitions below an entry. `caller` is the place of the function around it, or 0."""
        if depth > _MOST_NESTING:
            raise DamagedDebugError(f".debug_info is nested more than {_MOST_NESTING} deep")
        library = libdw.library()
        tag_of, to_sibling, has = library.dwarf_tag, library.dwarf_siblingof, library.dwarf_hasattr
        entry, location = Entry(), Attribute()
        here, found = byref(entry), byref(location)
        kept_parent = Entry.from_buffer_copy(parent) if self._with_inlined_calls and depth else None
        status = library.dwarf_child(byref(parent), here)
        while not status:
            tag = tag_of(here)
            if kept_parent and tag in _NAMING:
                self._parents[entry.place] = kept_parent
            if tag == _VARIABLE:
                # Most variables are local, and have a list of places or none.
                if library.dwarf_attr(here, _LOCATION, found) and location.form in _EXPRESSION_FORMS:
                    self._add_variable(entry, location)
            elif tag == _SUBPROGRAM:
                if not has(here, _DECLARATION):
                    self._add_function(entry)
                    self._walk(entry, entry.place, depth + 1, enters_types=True)
            elif tag == _INLINED_CALL:
                if self._with_inlined_calls:
                    callee = libdw.referred_to(entry, _ABSTRACT_ORIGIN) or Entry.from_buffer_copy(entry)
                    self.inlined_calls.append(InlinedCall(callee, caller, depth, libdw.ranges_of(entry)))
                    self._walk(entry, caller, depth + 1, enters_types)
            elif tag in _SCOPES or (enters_types and tag in _TYPES):
                self._walk(entry, caller, depth + 1, enters_types)
            elif not tag:
                raise libdw.damage("an entry of .debug_info")
            status = to_sibling(here, here)
        if status < 0:
            raise libdw.damage("an entry of .debug_info")

    def _add_function(self, entry: Entry) -> None:
        if ranges := libdw.ranges_of(entry):
            kept = Entry.from_buffer_copy(entry)
            for start, end in ranges:
                self.functions[start].append(Definition(kept, end - start))

    def _add_variable(self, entry: Entry, location: Attribute) -> None:
        """Keep a variable under each fixed address that it has. An optimiser may have split it in several."""
        steps = libdw.operations_in(location)
        if not steps or steps[-1].atom == _STACK_VALUE:
            return
        if steps[-1].atom in _THREAD_LOCALS:
            self.thread_locals.append(Entry.from_buffer_copy(entry))
            return
        for index, step in enumerate(steps):
            if step.atom == _ADDRESS or step.atom in _INDEXED_ADDRESSES:
                address = step.number if step.atom == _ADDRESS else libdw.indexed_address(location, step)
                address += sum(then.number for then in steps[index + 1 :][:1] if then.atom == _PLUS_CONSTANT)
                self.variables[address].append(Definition(Entry.from_buffer_copy(entry), 0))

    @staticmethod
    def name_of(entry: Entry) -> str | None:
        """Return the name of a definition: its symbol if the compiler gives that, or else the plain one."""
        return libdw.text_of(entry, _LINKAGE_NAME, _OLD_LINKAGE_NAME, _NAME)

    @staticmethod
    def is_artificial(entry: Entry) -> bool:
        """Return whether the compiler made up a definition, which then need not be in any file."""
        return libdw.attribute_of(entry, _ARTIFICIAL) is not None

    @staticmethod
    def type_arguments_of(entry: Entry) -> str | None:
        """Return the end of a generic function's plain name, such as `<u8>` of `dump<u8>`, or else None."""
        _, bracket, rest = (libdw.text_of(entry, _NAME) or "").partition("<")
        return bracket + rest or None

    def qualified_name_of(self, entry: Entry) -> str:
        """Return the symbol of a function or, if the compiler gives none, its name after those of its scopes.

        gcc gives no symbol for a C++ function that is local to its file, such as a lambda's `operator()`.
        """
        if symbol := libdw.text_of(entry, _LINKAGE_NAME, _OLD_LINKAGE_NAME):
            return symbol
        names = []
        for _ in range(_MOST_NESTING):
            tag = libdw.library().dwarf_tag(byref(entry))
            if tag in (_SUBPROGRAM, _NAMESPACE, *_TYPES):
                names.append(libdw.text_of(entry, _NAME) or _UNNAMED.get(tag, "{unnamed}"))
            if (parent := self._parents.get(_declaration_of(entry).place)) is None:
                break
            entry = parent
        return "::".join(reversed(names)) or "{unnamed}"

    def file_of(self, entry: Entry, code: int = _DECLARED_IN) -> SourceFile | None:
        """Return the file that an attribute of an entry names, by default that of its declaration."""
        if (attribute := libdw.attribute_of(entry, code)) is None:
            return None
        key = unit, index = attribute.unit, libdw.number_in(attribute)
        if key not in self._files:
            path = libdw.listed_file(self.top_of(unit), index)
            self._files[key] = self._main_file(unit)._replace(path=path)
        # Before DWARF 5 the index 0 means no file, which libdw spells so.
        return None if self._files[key].path == "???" else self._files[key]

    def outermost_file(self, function: Entry, address: int) -> SourceFile | None:
        """Return the file of the outermost frame at the start of one of a function's ranges.

        That is nearly always where the function is declared. But gcc gives the prototype's place if that is
        in a system header, as for every function of a C library.
        """
        declared, unit = self.file_of(function), self.unit_of(function)
        if declared and unit and declared.resolved == unit.resolved:
            return declared
        files = self.files_at(self.top_of(function.unit), address)
        if not files or (declared and declared.resolved == files[-1].resolved):
            return declared
        if call := _call_at(function, address):
            return self.file_of(call, _CALLED_IN) or declared
        # In firmware, the rows of discarded code may lie over those of live code.
        likely = {file.resolved for file in (declared, unit) if file}
        return next((file for file in reversed(files) if file.resolved in likely), files[-1])

    def files_at(self, top: Entry, address: int) -> list[SourceFile]:
        """Return the file of each row that the line table of a unit has at exactly this address."""
        paths = libdw.files_of_lines_at(top, address) if libdw.attribute_of(top, _LINE_TABLE) else []
        return [self._main_file(top.unit)._replace(path=path) for path in paths]

    def unit_of(self, entry: Entry) -> SourceFile | None:
        """Return the file that was compiled to give an entry, or None if the debug information lacks it."""
        file = self._main_file(entry.unit)
        if file.path.endswith(_LINK_TIME_UNIT):
            origin = (
                libdw.attribute_of(entry, _NAME) if entry.place != self.top_of(entry.unit).place else None
            )
            file = self._main_file(origin.unit) if origin else file
        return file if file.path and not file.path.endswith(_LINK_TIME_UNIT) else None

    def compile_directories(self) -> list[str]:
        """Return the folders in which the units were compiled."""
        return list(dict.fromkeys(self._main_file(top.unit).directory for top in self.units))

    def top_of(self, unit: int) -> Entry:
        """Return the entry of a unit that leads to its line table."""
        if unit not in self._tops:
            self._tops[unit] = libdw.top_of_unit(unit)
        return self._tops[unit]

    def _main_file(self, unit: int) -> SourceFile:
        """Return the file that a unit was compiled from. Its path is empty if the unit has no name."""
        if unit not in self._main_files:
            top = self.top_of(unit)
            name = libdw.text_of(self._split_tops.get(top.unit, top), _NAME) or ""
            name = name.partition("/@/")[0]  # rustc appends the name of the part of the crate.
            self._main_files[unit] = SourceFile(name, libdw.text_of(top, _COMPILE_DIRECTORY) or "", name)
        return self._main_files[unit]


def _declaration_of(entry: Entry) -> Entry:
    """Return the entry that first declares a function, which is the one that stands in its scope."""
    for _ in range(_MOST_REFERENCES):
        earlier = libdw.referred_to(entry, _ABSTRACT_ORIGIN) or libdw.referred_to(entry, _SPECIFICATION)
        if earlier is None:
            break
        entry = earlier
    return entry


def _call_at(scope: Entry, address: int) -> Entry | None:
    """Return the outermost inlined call in a function or a block whose code includes an address."""
    for entry in libdw.children(scope):
        tag = libdw.library().dwarf_tag(byref(entry))
        if tag == _INLINED_CALL and any(start <= address < end for start, end in libdw.ranges_of(entry)):
            return entry
        if tag in _SCOPES and (call := _call_at(entry, address)):
            return call
    return None
