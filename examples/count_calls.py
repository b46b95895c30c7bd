"""A compiler wrapper that reports a metric of its own: the call sites in each function.

    optstat replay src/ --with base='python examples/count_calls.py gcc -O1' \\
                        --with head='python examples/count_calls.py gcc -O3'

optstat knows nothing about `call_sites`. The declaration below is all it needs to total and colour it.
"""

import re
import subprocess
import sys
from collections import Counter

from optstat import Recorder

CALL = re.compile(r"\s+(callq?|blr?)\s")
LABEL = re.compile(r"([A-Za-z_][\w$]*)[\w.$]*:")  # f.cold and f.part.0 count as f


def count_calls(assembly: str) -> Counter[str]:
    functions = set(re.findall(r"\.type\s+([\w$]+)[\w.$]*,\s*[@%]function", assembly))
    calls = Counter[str]()
    current = ""
    for line in assembly.splitlines():
        if (label := LABEL.match(line)) and label[1] in functions:
            current = label[1]
            calls[current] += 0
        elif CALL.match(line):
            calls[current] += 1
    return calls


def main(command: list[str]) -> int:
    status = subprocess.call(command)
    if status or "-c" not in command or "-o" not in command:
        return status

    listing = command[command.index("-o") + 1] + ".s"
    subprocess.check_call([*command[: command.index("-o")], "-S", "-o", listing])
    recorder = Recorder()
    recorder.declare("call_sites", unit="count", better="lower", description="Call instructions.")
    with open(listing, encoding="utf-8", errors="replace") as assembly:
        for name, calls in count_calls(assembly.read()).items():
            recorder.record("function", {"name": name}, {"call_sites": calls})
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
