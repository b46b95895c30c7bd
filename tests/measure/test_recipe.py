"""recipe.json outlives releases, so its keys are spelled out here as the first release wrote them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from xxhash import xxh3_128_hexdigest

import optstat
from optstat.measure.compilers.families import GCC
from optstat.measure.output.recipe import read_recipe

from support import need, sh, write


@pytest.fixture
def recipe():
    need("gcc")
    write("tree/n.h", "#define N 3")
    write("tree/a.c", '#include "n.h"\nint f(int x) { return x * N + M; }')
    entry = {"directory": ".", "file": "a.c", "command": "cc -nostdinc -DM=1 -c a.c -o a.o"}
    optstat.replay(write("tree/compile_commands.json", json.dumps([entry])), {"base": "gcc -O2"}, "runs")
    return Path("runs/base/recipe.json")


def test_a_recipe_has_the_keys_and_values_of_the_first_release(recipe):
    document, tree = json.loads(recipe.read_text()), Path("tree").absolute()
    helpers = [said(f"gcc -print-prog-name={name}") for name in ("cc1", "cc1plus", "as")]
    programs = [os.path.abspath(path) for path in map(shutil.which, ["gcc", *helpers]) if path]
    files = [*programs, str(tree / "a.c"), str(tree / "n.h")]
    assert document == {
        "system": {
            "name": "base",
            "command": "gcc -O2",
            "words": ["gcc"],
            "flags": ["-O2"],
            "is_template": False,
            "family": "gcc",
            "version": said("gcc --version").splitlines()[0],
            "front_end": [],
            "programs": programs,
            "plan": said("gcc -### -S -x c /dev/null -o -"),
        },
        "files": [[file, xxh3_128_hexdigest(Path(file).read_bytes())] for file in files],
        "modules": [
            {
                "module": "a.c",
                "source": str(tree / "a.c"),
                "argument": "a.c",
                "directory": str(tree),
                "flags": ["-nostdinc", "-DM=1"],
                "inputs": [len(programs), len(programs) + 1],
            }
        ],
    }


def test_a_template_is_stored_with_no_family():
    need("gcc")
    optstat.replay(write("a.c", "int f(void) { return 1; }"), {"t": "gcc -c {in} -o {out}"}, "runs")
    system = json.loads(Path("runs/t/recipe.json").read_text())["system"]
    assert (system["family"], system["version"], system["is_template"]) == (None, None, True)
    assert system["words"] == ["gcc", "-c", "{in}", "-o", "{out}"]


def test_unknown_keys_are_passed_over(recipe):
    meta = optstat.read(recipe.parent).meta
    before = read_recipe(recipe.parent, meta)
    document = json.loads(recipe.read_text())
    for entry in (document, document["system"], document["modules"][0]):
        entry["added_later"] = {"anything": [1]}
    recipe.write_text(json.dumps(document))
    after = read_recipe(recipe.parent, meta)
    assert (after.system.family, after.workloads["a.c"].flags) == (GCC, ("-nostdinc", "-DM=1"))
    assert vars(after) == vars(before) | {"is_own": False}  # The edit has broken the seal.
    assert before.is_own


def test_a_family_of_a_later_release_is_read_as_a_plain_driver(recipe):
    recipe.write_text(recipe.read_text().replace('"family": "gcc"', '"family": "later"'))
    family = read_recipe(recipe.parent, {}).system.family
    assert (family.name, family.takes_gcc_flags) == ("later", False)


def test_a_recipe_without_a_required_key_is_damaged(recipe):
    recipe.write_text(recipe.read_text().replace('"words"', '"other"'))
    with pytest.raises(optstat.OptstatError, match=r"recipe\.json: damaged.*words"):
        read_recipe(recipe.parent, {})


def said(command):
    """Return all that a command prints, in English."""
    sh(f"env LC_ALL=C {command} > said 2>&1")
    return Path("said").read_text().strip()
