"""Write the shell scripts of a reproducer: the test for a reducer, and the two plain commands.

C-Vise runs the test without arguments in a temporary folder that holds the variant. llvm-reduce passes the
variant's path. Both keep a variant if the exit status is 0.
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from string import Template

from optstat.causes.reproducer import figures
from optstat.causes.reproducer.commands import SIDES
from optstat.causes.reproducer.subject import Subject
from optstat.code.functions.names import SUFFIX_WORDS

TEST, COMMANDS = "test.sh", "commands.sh"
CHECKS = "{optstat's checks}"  # In a command, this word stands for the flags that reject doubtful variants.


class Counter(Enum):
    """A Counter is a way for the test to measure. The first two need no optstat, and take milliseconds."""

    ELF_SYMBOLS = auto()
    IR_LINES = auto()
    OPTSTAT = auto()


@dataclass(frozen=True)
class Test:
    """A Test holds what a test script is made from. Each sequence has the base's item, then the head's."""

    subject: Subject
    file: str
    commands: Sequence[Sequence[str]]
    outputs: Sequence[str]
    figures: Sequence[float | None]  # None where that side has no such function
    least_gap: float
    seconds: int  # of processor time, for each process
    counter: Counter = Counter.OPTSTAT
    checks: Sequence[str] = ()


class _Script(Template):
    """A _Script is a template whose fields start with `@@`, since `$` is the shell's."""

    delimiter = "@@"


_TEST = _Script(r"""#!/bin/sh
# Succeeds if a variant of @@file still has the gap: @@metric is larger with @@larger than with @@smaller.
# It tests the file that the first argument names, or else @@file in the current folder.

least_gap=@@least_gap  # Lower it for a smaller file, or raise it to keep more of the change.
@@settings
compile_base() { @@base_command; }
compile_head() { @@head_command; }
@@counter
reject() { printf '%s\n' "$*" >&2; exit 1; }

variant=${1:-@@file}
work=$(mktemp -d) || exit 1
trap 'cd / && rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
work=$(cd "$work" && pwd) && mkdir "$work/base" "$work/head" || exit 1
cp -- "$variant" "$work/base/@@file" && cd "$work" && cp base/@@file head || reject "cannot read $variant"
export TMPDIR="$work" CCACHE_DISABLE=1 ZIG_LOCAL_CACHE_DIR="$work/zig" LC_ALL=C
ulimit -c 0
ulimit -t @@seconds 2>/dev/null  # A variant may send a compiler into an endless loop.

for side in base head; do
    (cd $side && compile_$side) >log 2>&1 </dev/null || { cat log >&2; reject "$side does not compile it"; }
done
@@measure
@@presence
awk -v base="${base:-0}" -v head="${head:-0}" -v least="$least_gap" 'BEGIN {
    gap = @@larger - @@smaller
    printf "@@metric: base %s, head %s, gap %.10g, at least %s wanted\n", base, head, gap, least
    exit !(gap > 0 && gap >= least)
}'
""")

_PIECE = rf"(\.({SUFFIX_WORDS})(\.[0-9]+)*)+$"
_ELF_SYMBOLS = _Script(r"""
# Prints the bytes of function $2 in object $1, with pieces like f.cold, or of all functions if $2 is empty.
measure() {
    sizes=$("${READELF:-readelf}" -sW "$1" | wanted=$2 awk '
        BEGIN { wanted = ENVIRON["wanted"]; names[wanted] }
        $4 == "FUNC" && $3 != 0 {
            place[NR] = $(NF - 1) " " $2; size[place[NR]] = $3; name[NR] = $NF
            if (!sub(/@@piece/, "", name[NR])) {
                is_whole[NR] = 1
                if (name[NR] == wanted) home = place[NR]
            }
        }
        END {
            for (i in is_whole) if (place[i] == home) names[name[i]]  # aliases
            for (i in name) if (wanted == "" || name[i] in names) counted[place[i]]
            for (at in counted) printf "+%s", size[at]
        }')
    [ -z "$sizes" ] || echo $((0 $sizes))
}
""").substitute(piece=_PIECE)
_IR_LINES = _Script(r"""
# Prints the instructions of function $2 in the IR $1, with its pieces, or of all functions if $2 is empty.
measure() {
    wanted=$2 awk '
        /^define / {
            name = $0; sub(/^[^@]*@"?/, "", name); sub(/"?\(.*/, "", name)
            sub(/@@piece/, "", name)
            is_inside = ENVIRON["wanted"] == "" || name == ENVIRON["wanted"]
        }
        /^}/ { is_inside = 0 }
        is_inside && /^  [%a-z]/ && !/@llvm\.dbg\.|^  uselistorder/ { count++ }
        END { if (count) print count }' "$1"
}
""").substitute(piece=_PIECE)
_OPTSTAT = _Script(r"""
# Prints a line with the figure for each pair of a file and a function. It needs a Python that has optstat.
python=${OPTSTAT_PYTHON:-@@python}
measure() { "$python" -P -m @@module @@metric @@cpu "$@"; }
""")
_MEASURE_EACH = _Script(
    'base=$(measure base/@@base "$base_function")\nhead=$(measure head/@@head "$head_function")'
)
# Python takes longer to start than to measure, so it is started once.
_MEASURE_BOTH = _Script(
    'measure base/@@base "$base_function" head/@@head "$head_function" >figures || reject "no figures"\n'
    "{ read -r base; read -r head; } <figures"
)


def test_script(test: Test) -> str:
    """Return the text of the script that tells a reducer whether a variant still has the gap."""
    subject = test.subject
    base, head = (figure or 0 for figure in test.figures)
    larger, smaller = reversed(SIDES) if head > base else SIDES
    settings = [
        f"{side}_function={shlex.quote(name)}" for side, name in zip(SIDES, subject.functions, strict=True)
    ]
    if not any(subject.functions):
        settings.insert(0, "# Empty names stand for the whole file.")
    if test.checks:
        settings.append("# These keep the reducer from writing code that is invalid or plainly undefined.")
        settings.append(f"checks={shlex.quote(' '.join(test.checks))}")
    lines = [_shell_line(command, has_checks=bool(test.checks)) for command in test.commands]
    # A side that had no such function, as after inlining, counts as 0 without it.
    presence = [
        f'[ -n "${side}" ] || reject "{side} has no ${{{side}_function:-code}}"'
        for side, figure in zip(SIDES, test.figures, strict=True)
        if figure is not None
    ]
    measure = _MEASURE_BOTH if test.counter is Counter.OPTSTAT else _MEASURE_EACH
    return _TEST.substitute(
        file=test.file,
        metric=subject.metric.name,
        larger=larger,
        smaller=smaller,
        least_gap=test.least_gap,
        settings="".join(f"{line}\n" for line in settings),
        base_command=lines[0],
        head_command=lines[1],
        counter=_counter(test),
        seconds=test.seconds,
        measure=measure.substitute(dict(zip(SIDES, test.outputs, strict=True))),
        presence="\n".join(presence),
    )


def commands_script(commands: Sequence[str]) -> str:
    """Return the text of a script that runs the base's and the head's command in the current folder."""
    return "".join(f"{line}\n" for line in ["#!/bin/sh", "set -e", *commands])


def _counter(test: Test) -> str:
    """Return the shell function `measure` for a Test."""
    if test.counter is not Counter.OPTSTAT:
        return _ELF_SYMBOLS if test.counter is Counter.ELF_SYMBOLS else _IR_LINES
    return _OPTSTAT.substitute(
        python=shlex.quote(sys.executable),
        module=figures.__name__,
        metric=test.subject.metric.name,
        cpu=shlex.quote(test.subject.cpu),
    )


def _shell_line(command: Sequence[str], *, has_checks: bool) -> str:
    """Return a command quoted for the shell, with the variable `checks`, or nothing, in place of CHECKS."""
    words = ("$checks" if word == CHECKS else shlex.quote(word) for word in command)
    return " ".join(word for word in words if has_checks or word != "$checks")
