"""What a diff and a gate say of counts of instructions where some bytes do not decode."""

import optstat

from support import build, cli


def compiled(name, count):
    source = f".type f, @function\nf: ret\n.fill {count}, 1, 0x06\n.size f, . - f\n"  # No 64-bit code has 06.
    return build(f"{name}/f.s", source, "clang --target=x86_64-linux-gnu")


def test_undecoded_bytes_that_differ_are_not_judged_and_the_same_ones_are():
    files = compiled("old", 4), compiled("new", 8)
    old, new = map(optstat.read, files)
    for by in (None, "module"):
        for limits in ({"max_total": {"inst_count": 0}}, {"max_each": {"inst_count": 0}}):
            changed, same = (optstat.diff(old, head, metrics="inst_count", by=by) for head in (new, old))
            assert optstat.gate(changed, **limits).reasons == {"undecoded": 1}
            assert optstat.gate(same, **limits, strict=True).passed
    result = cli("diff", *files, "--metric", "code_bytes,inst_count")
    assert "unchanged in what decodes: inst_count" in result.out
    assert "may miss a change in the undecoded bytes of 1 function" in result.err


def test_a_budget_is_not_judged_where_undecoded_bytes_could_exceed_it():
    run = optstat.read(compiled("new", 8))
    counted, undecoded = run.table("function").select("inst_count", "undecoded_bytes").row(0)
    assert optstat.gate(run, max_value={"inst_count": counted + 1}).reasons == {"undecoded": 1}
    assert optstat.gate(run, max_value={"inst_count": counted + undecoded}, strict=True).passed
    assert optstat.gate(optstat.diff(run, run), max_value={"inst_count": counted + 1}).reasons == {
        "undecoded": 1
    }
