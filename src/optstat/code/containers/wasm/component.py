"""List the core modules of a WebAssembly component, which hold all of its code."""

from collections.abc import Iterator

from optstat.code.containers.marks import COMPONENT_MAGIC, WASM_MAGIC
from optstat.code.containers.wasm.encoding import Cursor

_CORE_MODULE, _COMPONENT = 1, 4
_DEEPEST_NESTING = 32


def is_component(data: bytes | memoryview) -> bool:
    """Return whether the file that starts with these bytes is a component."""
    return data[: len(COMPONENT_MAGIC)] == COMPONENT_MAGIC


def component_modules(data: memoryview) -> list[tuple[str, memoryview]]:
    """Return the bytes of each module, also in nested components, under the names `module0` and so on.

    The names that the file gives them are not used, since they may hold a hash of the build.
    """
    modules = _modules(Cursor(data, "the component"), 1)
    return [(f"module{number}", data[module.at : module.end]) for number, module in enumerate(modules)]


def _modules(component: Cursor, depth: int) -> Iterator[Cursor]:
    """Yield each module of a component that lies within `depth - 1` others."""
    if depth > _DEEPEST_NESTING:
        raise component.error(f"is nested more than {_DEEPEST_NESTING} deep")
    if component.take(len(COMPONENT_MAGIC)) != COMPONENT_MAGIC:
        raise component.error("lacks its header")
    while component.left:
        kind, section = component.byte(), component.part("a section of the component")
        if kind == _COMPONENT:
            yield from _modules(section, depth + 1)
        elif kind == _CORE_MODULE:
            if section.data[section.at : section.end][: len(WASM_MAGIC)] != WASM_MAGIC:
                raise section.error("holds no module")
            yield section
