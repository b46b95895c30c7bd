"""Runs that `replay` of release 0.1.0 (commit 916b5dc) stored can still be explained and bisected.

replay_v1/runs was made by that release, in a folder called /tmp/@PROJECT@ that held `cc` and `src`:

    optstat replay src/calls.c src/step.S -o runs \
        --with "base=$PWD/cc -O1 -fno-inline" --with "head=$PWD/cc -O1 -fno-common -DTWICE"

Only the seals were removed and the host's name replaced. The recipes hold digests of `cc` and the sources, so
edit nothing in the folder.
"""

import hmac
import json
import os
import platform
import shutil
from pathlib import Path

import pytest

from support import cli, has, lacking, need, sh

STORED = Path(__file__).parent / "replay_v1"
PLACEHOLDER = "/tmp/@PROJECT@"
RUNS = ("project/runs/base", "project/runs/head")


@pytest.fixture(autouse=True)
def project():
    """Copy the stored project into the test's folder, and put its new path in place of the placeholder."""
    need("gcc", "objcopy")
    if platform.machine() != "x86_64":
        pytest.skip("the stored objects are for x86-64")
    folder = Path(shutil.copytree(STORED, "project")).absolute()
    (folder / "cc").chmod(0o755)
    for path in folder.glob("runs/*/*.json"):
        path.write_text(path.read_text().replace(PLACEHOLDER, json.dumps(str(folder))[1:-1]))


def code_of(object_file):
    sh(f"objcopy -O binary -j .text {object_file} text.bin")
    return Path("text.bin").read_bytes()


def explain(name, *flags):
    return cli("explain", *RUNS, name, *flags, "--format=json").json


def test_its_c_is_explained_by_remarks_and_bisected():
    for run, flags in zip(RUNS, ("-O1 -fno-inline", "-O1 -fno-common"), strict=True):
        sh(f"project/cc {flags} -c project/src/calls.c -o here.o")
        if code_of("here.o") != code_of(f"{run}/objects/calls.c.o"):
            lacking("a gcc that compiles replay_v1/src/calls.c as gcc 12 does")
    # By nm, `odd` goes from 9 bytes to 5.
    explanation = explain("odd", "--bisect", "--trust")
    assert explanation["sentences"] == [
        "`twice` is now inlined at line 3: -4 bytes here, -4 for `twice` itself."
    ]
    assert "twice is inlined" in [remark["message"] for remark in explanation["functions"][0]["remarks"]]
    has(explanation["cause"], flags=["-fno-inline"], removed=["-fno-inline"], share=1)
    assert [trial["value"] for trial in explanation["cause"]["trials"]] == [9, 5]
    assert explanation["warnings"] == []


def test_its_assembly_is_bisected_with_any_gcc():
    explanation = explain("step", "--bisect", "--trust")
    assert explanation["functions"][0]["mnemonics"] == [{"name": "inc", "base": 1, "head": 2}]
    has(explanation["cause"], flags=["-DTWICE"], share=1)
    assert [trial["value"] for trial in explanation["cause"]["trials"]] == [3, 5]  # inc has 2 bytes, ret 1


def test_it_needs_trust_until_it_is_sealed_as_that_release_sealed_it(monkeypatch):
    key = b"k" * 32
    Path("state/optstat").mkdir(parents=True)
    Path("state/optstat/key").write_bytes(key)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("state").absolute()))
    refused = cli("explain", *RUNS, "step", "--bisect")
    assert refused.status == 2 and "--trust" in refused.err
    for run in map(Path, RUNS):
        meta = json.loads((run / "manifest.json").read_text())["meta"]
        sealed_meta = [meta[name] for name in ("command", "compiler", "host", "measurement")]
        facts = json.dumps([platform.node(), os.getuid(), *sealed_meta], sort_keys=True)
        seal = hmac.new(key, facts.encode() + (run / "recipe.json").read_bytes(), "sha256")
        (run / "recipe.seal").write_text(seal.hexdigest())
    assert explain("step", "--bisect")["cause"]["flags"] == ["-DTWICE"]
