"""Collect the counters in which LLVM's passes say what they did."""

import re
from collections import Counter

from optstat.formats.results.llvm_stats import COUNT, TIMER, figures_in
from optstat.measure.probes.subject import Findings, Subject, UnavailableError
from optstat.model.errors import OptstatError

_JSON_OBJECT = re.compile(r"(?m)^\{[^}]*\}?")


def probe_statistics(subject: Subject, findings: Findings) -> None:
    """Compile the subject's source with LLVM's statistics on, and store the counters in `findings`.

    If the compiler cannot be asked for them, or that compile fails, the reason is stored instead.
    """
    system = subject.system
    with findings.trying(COUNT.name):
        if system.is_template:
            raise UnavailableError("--stats needs a command without {in} and {out}")
        if not system.family.statistics_flags:
            raise UnavailableError("only clang, opt and llc give LLVM's statistics")
        counters: Counter[str] = Counter()
        # An old LLVM refuses an option that is given twice.
        given = {flag.lstrip("-") for flag in system.flags}
        flags = [flag for flag in system.family.statistics_flags if flag.lstrip("-") not in given]
        with subject.compiled(flags) as ended:
            for file in ended.folder.glob("*.stats"):
                try:
                    # The file may also hold a report of timers, or only a sentence that nothing is counted.
                    objects = _JSON_OBJECT.findall(file.read_text(errors="replace"))
                    figures = [figure for text in objects for figure in figures_in(text, file)]
                except OptstatError:
                    raise UnavailableError("the compiler's statistics are not readable") from None
                for name, value in figures:
                    if isinstance(value, int) and not re.match(TIMER, name):
                        counters[name] += value
        findings.statistics = dict(counters)
