from pathlib import Path

import pytest

import optstat

from binutils import reference_functions
from support import lacking, sh


@pytest.mark.parametrize(
    ("compiler", "library"),
    [("gcc", "libc.a"), ("gcc", "libstdc++.a"), ("gcc", "libsqlite3.a"), ("aarch64-linux-gnu-gcc", "libc.a")],
)
def test_every_function_of_a_system_library_agrees_with_readelf_and_objdump(compiler, library):
    path = Path(sh(f"{compiler} -print-file-name={library}").strip())
    if not path.is_file():
        lacking(library)
    rows = optstat.read(path).table("function").to_dicts()
    ours = {(row["module"], row["name"]): row for row in rows}

    expected, found, comdats = {}, {}, set()
    for member, functions in sorted(reference_functions(path, compiler.replace("gcc", "objdump")).items()):
        for function in functions:
            if function.is_comdat and function.names & comdats:
                assert not any((member, name) in ours for name in function.names)
                continue
            comdats |= function.names if function.is_comdat else set()
            (key,) = [(member, name) for name in function.names if (member, name) in ours]
            row = ours.pop(key)
            if row["size_from"] == "symbol":
                expected[key] = function.size, function.instructions
                found[key] = row["code_bytes"], row["inst_count"]
    assert len(expected) > 2000
    assert found == expected
    # Only assembly labels that readelf does not call functions may be left.
    assert all(row["size_from"] != "symbol" for row in ours.values())
    assert len(ours) < 20
