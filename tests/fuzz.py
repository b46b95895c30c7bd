"""Fuzz one parser with atheris: python tests/fuzz.py TARGET FOLDER -max_total_time=60

A parser may refuse an input with OptstatError. The shortest input for each other fault is left in FOLDER/found.
"""

import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import optstat

from samples import FORMATS, write_sample

SOURCE = "int g(int); static int t[9]; int f(int n) { switch (n) { case 1: return g(t[n]); case 2: n *= 7; } return g(n) + 1; }"
TRIPLES = {
    "elf": ("x86_64-linux", "aarch64-linux", "riscv64-linux", "i386-linux"),
    "arm": ("thumbv7em-none-eabi", "thumbv6m-none-eabi", "armv7a-linux-gnueabihf -fPIC"),
    "macho": ("x86_64-apple-macos", "arm64-apple-macos"),
    "coff": ("x86_64-pc-windows-msvc", "aarch64-pc-windows-msvc"),
    "wasm": ("wasm32", "wasm64"),
}
OTHERS = {
    "formula": "reduce(select(trips,[index=[0:1]]),sum,[index])/(1.5e3+`spills`)*-reduce(trips,max)",
    "definitions": "x:\n  architectures:\n    gfx90a/gfx942:\n      expression: spills*2\n  description: d\n  unit: ns\n",
    "rules": '[[gate]]\nmatch = "k"\nmax-each = { t = "5%" }\nmax-total.t = 1\n',
    "database": json.dumps(
        [{"directory": ".", "file": "a.c", "command": "cc -Wp,-MD,x -Xclang -o @r 'a.c'"}]
    ),
}
# What compilers write beside an object: the command that prints a seed, and the file's name.
LOGS = {
    "clang-remarks": (
        "clang -O2 -c -fsave-optimization-record -foptimization-record-passes=inline k.c && cat k.opt.yaml",
        "a.opt.yaml",
    ),
    "gcc-remarks": ("gcc -O2 -c -fsave-optimization-record k.c && zcat k*.json.gz", "a.opt-record.json.gz"),
    "frames": ("gcc -c -fstack-usage -fcallgraph-info=su k.c && cat k.su k.ci", "a.su"),
    "gcc-passes": ("gcc -c -ftime-report k.c 2>&1", "log"),
    "stamps": (r"printf '\t1 0 0 0\t%s\t2 1 1 8\t\n' start ' Running pass 1 A on f' end", "log"),
    "ir-changes": (
        r"printf '*** IR Dump %s ***\ndefine i32 @f() {\n  ret i32 0\n}\n' 'At Start' 'Before A on f' 'After A on f'",
        "log",
    ),
    "ptxas": (
        r"printf 'Function properties for k\n 0 bytes stack frame, 4 bytes spill stores\nUsed 8 registers'",
        "nvcc.log",
    ),
}
# Much of the parsing is inside Polars, where coverage is not seen, so whole tokens are swapped too.
TOKEN = re.compile(rb'"[^"\n]*"|[-\w.]+|\[[^\[\]]*\]|\{[^{}]*\}')
ODD = [
    *b'null true [] {} [[]] [null] "" "\\ud800" "\\u0000" "name" "sample" "table" "status" "^.*$" "*" "module"'.split(),
    *b"0 -1 0.5 1e999 -1e308 1e-320 NaN inf 9223372036854775807 18446744073709551616 name sample * ^a$".split(),
    *(b"", b"9" * 45, b'"' + b"9" * 45 + b'"', b"\n", "\u00b2".encode()),
]
TARGETS = [*FORMATS, *TRIPLES, "linked", "linked-macho", "pe", "pdb", "archive", *OTHERS, *LOGS]


def attempt(target, data, folder):
    """Read, and use what was read."""
    from optstat.measure.compilers.corpus import read_corpus

    path, known = folder / "input.json", folder / "known"
    if not known.exists():
        write_sample("run", known)
    path = known / "manifest.json" if target == "run" else path
    path.write_bytes(data)
    if target == "formula":
        optstat.derive(optstat.read(known), {"x": data.decode(errors="replace")})
    elif target == "definitions":
        optstat.derive(optstat.read(known), defs=[path], arch="gfx942")
    elif target == "rules":
        optstat.gate(optstat.diff(*[optstat.read(known)] * 2), config=path)
    elif target in LOGS:
        read_log(target, data, folder)
    elif target == "pdb":
        (folder / "program.pdb").write_bytes(data)
        optstat.read(folder / "program.dll")
    elif target == "database":
        read_corpus([path])
    else:
        for run in optstat.read_all(path, format=target if target in FORMATS else "binary", tables=["*"])[:2]:
            json.loads(optstat.render(run, "json"))
            optstat.render(run)


def read_log(target, data, folder):
    from optstat.causes.rebuild.recompiling import CompileError
    from optstat.causes.rebuild.remarks import read_remarks
    from optstat.measure.compilers.cuda import device_code
    from optstat.measure.compilers.stack import read_frames
    from optstat.measure.probes import ir_changes, pass_logs
    from optstat.measure.probes.subject import UnavailableError

    (folder := folder / "logs").mkdir(exist_ok=True)
    path, text = folder / LOGS[target][1], data.decode(errors="replace")
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    readers = {
        "frames": lambda: (path.with_suffix(".ci").write_bytes(data), read_frames(folder)),
        "gcc-passes": lambda: pass_logs.gcc_passes(text),
        "stamps": lambda: pass_logs.stamped_passes(text),
        "ir-changes": lambda: ir_changes.read_changes(text, text),
        "ptxas": lambda: device_code(folder, path),
    }
    try:
        readers.get(target, lambda: read_remarks({path.name: path.read_bytes()}))()
    except (UnavailableError, CompileError) as error:
        raise optstat.OptstatError(str(error)) from None


def seeds(target, folder):
    path = folder / "seed"
    if target in OTHERS:
        return [OTHERS[target].encode()]
    if target in LOGS:
        (folder / "k.c").write_text("static int g(int x) { return x * x; } int f(int x) { return g(x) + 1; }")
        return [
            subprocess.run(LOGS[target][0], shell=True, cwd=folder, check=True, capture_output=True).stdout
        ]
    if target in FORMATS:
        write_sample(target, path, 2)
        return [(path / "manifest.json" if target == "run" else path).read_bytes()]
    linked = "gcc -O1 -shared -nostdlib -Wl,-z,noseparate-code,-z,norelro -xc - -o seed"
    foreign = "clang -O1 -shared -nostdlib -fuse-ld=lld -xc - -o seed --target="
    apple = f"{foreign}%s-apple-macos11 -mlinker-version=609 -undefined dynamic_lookup"
    windows = f"{foreign}%s-pc-windows-msvc -Wl,/noentry,/export:f,/force:unresolved"
    commands = {
        "linked-macho": [apple % "x86_64", apple % "arm64"],
        "pe": [
            f"{windows % cpu}{more}"
            for cpu in ("x86_64", "aarch64", "i686")
            for more in ("", ",/debug:symtab")
        ],
        "pdb": [f"{windows % 'x86_64'} -g -gcodeview && mv seed program.dll && mv seed.pdb seed"],
        "linked": [linked, f"{linked} -s", f"{linked} -g", f"{linked} -g -gz"],
        "archive": ["gcc -O1 -c -xc - -o a_rather_long_name.o && ar rc seed *.o"],
        **{name: [f"clang --target={t} -O1 -c -xc - -o seed" for t in own] for name, own in TRIPLES.items()},
    }
    return [
        subprocess.run(c, shell=True, input=SOURCE.encode(), cwd=folder, check=True) and path.read_bytes()
        for c in commands[target]
    ]


def main(target, folder, *flags):
    import atheris

    corpus, found, scratch = folder / target, folder / "found", Path(tempfile.mkdtemp(dir=folder))
    corpus.mkdir(exist_ok=True), found.mkdir(exist_ok=True)

    def one(data):
        try:
            attempt(target, data, scratch)
        except optstat.OptstatError:
            pass
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic of Polars is no Exception
            frame = [f for f in traceback.extract_tb(error.__traceback__) if "optstat" in f.filename][
                -1:
            ] or [None]
            place = f"{Path(frame[0].filename).stem}-{frame[0].lineno}" if frame[0] else "output"
            kept = found / f"{target}.{type(error).__name__}.{place}"
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)

    with atheris.instrument_imports(include=["optstat"]):
        for number, seed in enumerate(seeds(target, scratch)):
            (corpus / f"seed{number}").write_bytes(seed)
            one(seed)

    def mutated(data, most, seed):
        chance, tokens = random.Random(seed), list(TOKEN.finditer(data))
        if not tokens or b"\0" in data or chance.random() < 0.3:
            return atheris.Mutate(data, most)
        old, new = (
            chance.choice(tokens),
            chance.choice(ODD if chance.random() < 0.7 else [t[0] for t in tokens]),
        )
        return (
            data.replace(old[0], new)
            if chance.random() < 0.3
            else data[: old.start()] + new + data[old.end() :]
        )[:most]

    atheris.Setup(
        [sys.argv[0], str(corpus), "-timeout=20", f"-artifact_prefix={found}/{target}.", *flags],
        one,
        custom_mutator=mutated,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(exist_ok=True)
    main(sys.argv[1], Path(sys.argv[2]).absolute(), *sys.argv[3:])
