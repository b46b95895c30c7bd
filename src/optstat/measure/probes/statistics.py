"""Collect the counters in which LLVM's passes say what they did."""

import re
from collections import Counter

from optstat.formats.results.llvm_stats import COUNT, TIMER, figures_in
from optstat.measure.probes.subject import Findings, Subject, UnavailableError
from optstat.model.errors import OptstatError


def probe_statistics(subject: Subject, findings: Findings) -> None:
    """Compile the subject's source with LLVM's statistics on, and store the counters in `findings`.

    If the compiler cannot be asked for them, or that compile fails, the reason is stored instead.
    """
    system = subject.system
    with findings.trying(COUNT.name):
        if system.is_template:
            raise UnavailableError("--stats cannot add its flags to a command with {in} and {out}")
        if not system.family.statistics_flags:
            raise UnavailableError("only clang, opt and llc give LLVM's statistics")
        counters: Counter[str] = Counter()
        with subject.compiled(system.family.statistics_flags) as ended:
            # A tool that counted nothing may write no file, an empty one, or a sentence that says so.
            for file in ended.folder.glob("*.stats"):
                try:
                    figures = figures_in(file) if file.read_bytes().lstrip().startswith(b"{") else []
                except OptstatError:
                    raise UnavailableError("the compiler's statistics are not readable") from None
                for name, value in figures:
                    if isinstance(value, int) and not re.match(TIMER, name):
                        counters[name] += value
        findings.statistics = dict(counters)
