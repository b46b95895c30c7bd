"""`show` of a large WebAssembly module that Go builds, beside wabt's disassembler."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import OPTSTAT, Figure, Unavailable, ratio, side_by_side, times

PROGRAM = (
    'package main\nimport ("net/http"; _ "net/http/pprof")\nfunc main() { http.ListenAndServe("", nil) }\n'
)


def measure(scratch: Path) -> Iterator[Figure]:
    if not (shutil.which("go") and shutil.which("wasm-objdump")):
        raise Unavailable("Go and wabt")
    (scratch / "main.go").write_text(PROGRAM)
    module, target = scratch / "main.wasm", {**os.environ, "GOOS": "js", "GOARCH": "wasm"}
    subprocess.run(["go", "build", "-o", module, "main.go"], cwd=scratch, env=target, check=True)
    ours, peer = side_by_side([*OPTSTAT, "show", module], ["wasm-objdump", "-d", module], rounds=3)
    yield Figure(
        f"`show` of {module.stat().st_size / 1e6:.0f} MB of WebAssembly beside `wasm-objdump -d`",
        f"{ratio(peer, ours):.2f}x faster ({times(ours, peer)})",
        "faster",
        ratio(peer, ours) > 1,
    )
