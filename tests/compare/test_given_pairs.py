"""--pair, and the one device of each side."""

import pytest

import optstat

from support import Diff, build, cli, has, write

FAMILIES = (
    "name,time\nSobel<double>/8,100\nSobel<double>/64,800\nSobel<float>/8,50\nSobel<float>/64,1000\nBlur,7\n"
)


def ratios(*arguments):
    return {row["key"]["name"]: row["ratio"] for row in Diff(*arguments).rows("time")}


def test_two_families_of_one_file_are_compared_and_gated():
    write("t.csv", FAMILIES)
    flags = ("--pair", "Sobel<double>=Sobel<float>", "--declare", "time=lower")
    assert ratios("t.csv", *flags) == {"Sobel<float>/8": 0.5, "Sobel<float>/64": 1.25}
    has(Diff("t.csv", *flags).rows("time")[0], paired_by="pattern", base_key={"name": "Sobel<double>/64"})
    assert [cli("diff", "t.csv", *flags, "--max-each", f"time={limit}%").status for limit in (20, 30)] == [
        1,
        0,
    ]
    assert "Sobel<double>/64" in cli("diff", "t.csv", *flags).out
    run = optstat.read("t.csv")
    assert optstat.diff(run, run, pair={"double": "float"}).summary["compared"].to_list() == [2]


@pytest.mark.parametrize("pair", ["old_=New/", r"old_(\d+)=New/(\d+)", r"^old_(\d+)$=New/\1"])
def test_rows_are_matched_across_a_change_of_name_and_the_others_by_name(pair):
    write("a.csv", "name,time\nold_1,10\nold_2,20\nsame,5\n")
    write("b.csv", "name,time\nNew/2,60\nNew/1,20\nsame,20\n")
    assert ratios("a.csv", "b.csv", "--pair", pair) == {"New/1": 2, "New/2": 3, "same": 4}
    gate = ("--declare", "time=lower", "--max-each", "time=150%", "--match", "same", "--format=json")
    assert cli("diff", "a.csv", "b.csv", "--pair", pair, *gate).status == 1


def test_a_name_that_contains_the_other_belongs_to_its_own_family():
    write("t.csv", "name,time\nsort/1,10\nsort_fast/1,5\n")
    assert ratios("t.csv", "--pair", "sort=sort_fast") == {"sort_fast/1": 0.5}


def test_a_pattern_may_match_another_key_and_hold_an_equals_sign():
    write("t.csv", "name,lib,time\nmul,T=a,10\nmul,T=b,30\n")
    assert ratios("t.csv", "--pair", "T=a=T=b") == {"mul": 3}


def test_functions_are_paired_by_their_demangled_names():
    source = "template <class T> T twice(T x) {{ return {}; }} template {t} twice({t});"
    old = build("a.cpp", source.format("x + x", t="double"), "g++ -O2")
    new = build("b.cpp", source.format("x * x * x + 3", t="int"), "g++ -O2")
    (row,) = Diff(old, new, "--no-renames", "--pair", "double=int", "--table=function").rows("code_bytes")
    has(row, paired_by="pattern", verdict="regressed")
    assert "as --pair asks" in " ".join(cli("explain", old, new, "twice", "--pair", "double=int").out.split())


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("double", "expected OLD=NEW"),
        ("(=x", "not a regular expression"),
        ("double=half", "nothing in t.csv matches 'half'"),
        ("double=Blur", "the keys must be equal"),
        ("double=double", "matches too"),
        (r"(a)(b)=\2\1", "once, in their order"),
    ],
)
def test_a_pair_that_cannot_work_is_refused(pair, cause):
    cli("diff", write("t.csv", FAMILIES), "--pair", pair).refuses(cause)


def test_one_device_a_side_is_paired_and_named_and_several_are_not():
    write("a.csv", "name,device,time\nk,A100,4\n")
    write("b.csv", "name,device,time\nk,H100,3\n")
    assert ratios("a.csv", "b.csv") == {"k": 0.75}
    assert "A100 in a.csv, H100 in b.csv" in Diff("a.csv", "b.csv").warnings
    write("c.csv", "name,device,time\nk,H100,3\nk,B200,2\n")
    cli("diff", "a.csv", "c.csv").refuses("no key in common")
