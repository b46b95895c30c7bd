"""The inputs of the tests of pages, and ways to look at a page in a browser."""

import random

from samples import write_sample
from support import ROOT, build, declare, lacking, report, row, sh, write

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
LONG_NAME = (
    "std::map<" + ", ".join(f"std::vector<project::detail::Part{n}>" for n in range(60)) + ">::find(int)"
)
HOSTILE = [
    *(
        "a|b",
        "`tick`",
        "two\nlines",
        "vector<T>",
        "=1+1",
        "*x* _y_ ~z~ $w$",
        "[a](b)",
        "a\\|b",
        "&amp;",
        "# 1. x",
        "@me #12 :smile:",
    ),
    *(
        "</script><script>window.ran=1</script>",
        "<img src=x onerror=window.ran=1>",
        "</text><svg onload=window.ran=1>",
        "<!--",
        "{{ 7*7 }}",
        "constructor",
    ),
]


def hostile(*factors):
    declared = declare("<i>t</i>", unit="<b>", better="lower", noisy=True)
    return [
        report(
            f"{number}.jsonl",
            {"meta": {"system": f"<script>window.ran={number}</script>"}},
            declared,
            *(
                row(name, "benchmark", **{"<i>t</i>": (100 + place + noise / 10) * factor})
                for place, name in enumerate(HOSTILE)
                for noise in range(5)
            ),
        )
        for number, factor in enumerate(factors)
    ]


def libraries():
    """Link two versions of a library with DWARF. `scale` changes in line 4, and `fresh` is new."""
    steady = "".join(f" a[{n}] = {n};" for n in range(3, 80, 2))
    for side, line, more in (
        ("old", "n += 3;", ""),
        ("new", "n += a[n] * a[n + 1] / 7;", "int fresh(int n) { return n / 3; }"),
    ):
        write(
            f"{side}/src/core/scale.c",
            f"int scale(volatile int *a, int n) {{\n{steady}\n a[0] = n;\n {line}\n return n; }}\n",
        )
        write(f"{side}/src/core/keep.c", "int keep(int n) { return n + 1; }\n")
        write(f"{side}/src/io.c", f"int put(int n) {{ return n * 5; }}\n{more}\n")
        sh(f"sh -c 'cd {side} && gcc -g -O1 -shared -fPIC src/core/*.c src/io.c -o lib.so'")
    return "old/lib.so", "new/lib.so"


def timings(factors, *, better="lower", extra=()):
    """Write two interleaved reports, in which each benchmark's time changes by its factor."""
    noise = random.Random(1)
    return [
        report(
            f"{side}.jsonl",
            {
                "meta": {
                    "system": side,
                    "measurement": "m",
                    "command": f"cc -O{place}",
                    "commit": str(place) * 40,
                }
            },
            declare("t", unit="ns", better=better, noisy=True),
            *(
                row(name, "benchmark", sample=sample, t=5000 * factor**place * noise.uniform(0.995, 1.005))
                for name, factor in factors.items()
                for sample in range(12)
            ),
            *(extra[place] if extra else ()),
        )
        for place, side in enumerate(("base", "head"))
    ]


def program():
    """Write two reports of a program whose function `blend` has grown, and takes more of the time."""

    def side(place):
        functions = {"blend": (100 + 40 * place, 60 + 60 * place), "main": (50, 40)}
        return [
            declare("code_bytes", unit="bytes", better="lower"),
            *(row(name, key={"module": "app"}, code_bytes=size) for name, (size, _) in functions.items()),
            *(
                row(name, "hotspot", key={"workload": "fade"}, self_instructions=1000 * cost)
                for name, (_, cost) in functions.items()
            ),
        ]

    return timings({"fade": 1.5}, extra=[side(0), side(1)])


def series():
    """Write a history in which ten series improve a lot, `worse` regresses a little, and `steady` stays."""
    return [
        report(
            f"day{day}.jsonl",
            declare("size", better="lower"),
            *(row(f"better{n}", size=9000 if day < 4 else 1000) for n in range(10)),
            row("worse", size=500 if day < 5 else 520),
            row("steady", size=70),
            row(LONG_NAME, size=900 if day < 3 else 950),
        )
        for day in range(8)
    ]


def kernels():
    time = declare("kernel_ns", unit="ns", noisy=True)
    rows = (
        row(LONG_NAME if n else "saxpy", "benchmark", kernel_ns=100, flops=200 // (1 + n), moved_bytes=1200)
        for n in (0, 1)
    )
    return report("k.jsonl", time, *rows, row("licm", "pass", pass_ns=5))


def objects():
    return [
        build(f"{name}.c", f"int f(int *a) {{ return {body}; }}")
        for name, body in (("a", "*a"), ("b", "*a * a[1] + 3"))
    ]


# For each kind of page, this has what makes its command, and the addresses of its views.
KINDS = {
    "code": (
        lambda: ["diff", *libraries(), "--why", "--max-each=code_bytes=1%"],
        ["", "view=explore", "view=explore&in=src%0Acore%0Ascale.c&row=scale", "view=details", "q=s"],
    ),
    "timings": (
        lambda: ["diff", *timings({"sort": 1.3, LONG_NAME: 0.8, "hash": 1}), "--max-each=t=5%"],
        ["", "view=explore", "view=explore&row=sort"],
    ),
    "program": (lambda: ["diff", *program()], ["", "view=details"]),
    "ranking": (lambda: ["diff", *timings({"sort": 1.3, "find": 0.8}), "head.jsonl", "--rank"], [""]),
    "show": (lambda: ["show", kernels()], [""]),
    "history": (lambda: ["history", *series()], ["", "q=steady"]),
    "explain": (lambda: ["explain", *libraries(), "scale"], [""]),
    "ops": (lambda: ["ops", objects()[1]], [""]),
    "profile": (lambda: ["profile", write_sample("rocprof-csv", "trace.csv", count=40)], [""]),
    "metrics": (lambda: ["metrics", kernels()], [""]),
}


def serious_faults(page):
    """Return what axe-core finds serious or critical in a page as it is now."""
    axe = ROOT / "node_modules" / "axe-core" / "axe.min.js"
    if not axe.exists():
        lacking("axe-core, which `npm install` gets")
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe.read_text())
    violations = page.evaluate(
        "axe.run({resultTypes: ['violations'], preload: false}).then((result) => result.violations)"
    )
    return [
        (each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"])
        for each in violations
        if each["impact"] in ("serious", "critical")
    ]


def column(page, place=1, table="table:visible"):
    """Return the texts in one column of the first table that is shown."""
    return page.locator(table).first.locator(f"tbody td:nth-child({place})").all_inner_texts()
