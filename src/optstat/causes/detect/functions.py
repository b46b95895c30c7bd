"""Run the detectors of causes on the two versions of a function, and gather what they find in an Account."""

from collections.abc import Sequence

from optstat.causes.detect import calls, control, frames, library, repeats, selection
from optstat.causes.detect.account import Account
from optstat.causes.detect.devirtualising import devirtualised_calls
from optstat.causes.detect.edits import edits_of, source_edits
from optstat.causes.detect.function_rows import FunctionRow
from optstat.causes.detect.inlining import INLINING, inlining_causes
from optstat.causes.detect.ledger import Cause, Ledger
from optstat.causes.detect.loops import loop_causes
from optstat.causes.detect.one_sided import account_of_one_sided, account_of_wrong_guess
from optstat.causes.detect.parts import parts_of
from optstat.causes.detect.source_loops import source_loops
from optstat.causes.detect.spills import spills
from optstat.causes.rebuild.consent import Consent
from optstat.causes.rebuild.run_code import RunCode, rebuild
from optstat.code.source.disassembly import Function
from optstat.compare.match.renames.kinds import PairedBy


def accounts_of(
    rows: Sequence[FunctionRow], sides: tuple[RunCode, RunCode], consent: Consent
) -> list[Account]:
    """Find the causes of each function's change, and return an Account of them for each of `rows`.

    `sides` gives access to the code of the base and the head. If `consent` allows it, the modules of the
    changed functions are first compiled again, to get debug information and optimisation remarks.
    """
    changed = (row for row in rows if not row.same_code)
    rebuild(
        ((side, module) for row in changed for side, module in zip(sides, row.modules, strict=True)), consent
    )
    # One module is finished before the next, since only a few keep a reader of their source lines open.
    accounts = {row: _account_of(row, sides) for row in sorted(rows, key=lambda row: row.modules)}
    return [accounts[row] for row in rows]


def _account_of(row: FunctionRow, sides: tuple[RunCode, RunCode]) -> Account:
    """Compare one function's machine code in the base and the head, and return the causes of its change.

    The Account has no causes if the code is identical or cannot be read. It also has none if the function's
    size on disk differs from the size in `row`. That means the file has changed since it was measured, so a
    warning is added to the base's or the head's entry in `sides`.
    """
    base, head = (
        side.code(module, name) for side, module, name in zip(sides, row.modules, row.names, strict=True)
    )
    if not base or not head:
        return Account(row)
    for side, code, size in zip(sides, (base, head), row.sizes, strict=True):
        if size is not None and not _could_have_size(code.function, size):
            side.warnings.append(
                f"{side.run.name}: the file with {code.function.name} changed since the Run was made"
            )
            return Account(row)
    if row.same_code:
        return Account(row, [], base, head)
    if row.is_one_sided:
        return account_of_one_sided(row, sides, base, head)
    if row.paired_by == PairedBy.GUESS and (account := account_of_wrong_guess(row, sides, base, head)):
        return account
    ledger = Ledger(base, head)
    causes = _detected_causes(ledger, row.change)
    return Account(row, causes, base, head, parts=parts_of(ledger, causes), edits=edits_of(ledger, causes))


def _could_have_size(function: Function, size: int) -> bool:
    """Return whether `size`, a number of bytes recorded earlier, fits this disassembled function.

    It fits if it is at least the size of the function's instructions, and at most the size of all the space
    that the function occupies. Return False if the function has no code.
    """
    return bool(function.pieces) and function.size <= size <= sum(
        piece.span.size for piece in function.pieces
    )


def _detected_causes(ledger: Ledger, change: int) -> list[Cause]:
    """Run every detector on a function's two versions, whose sizes differ by `change`; return the causes.

    Order matters, since an instruction goes to the first cause that claims it. What belongs to the function
    as a whole comes first, so that its counts are the whole function's. Then come the changes that bring
    other code with them, largest first, and last those of single instructions.
    """
    causes = [*frames.clones(ledger), *frames.filling(ledger), *frames.frames(ledger)]
    causes += [*library.expanded_calls(ledger), *spills(ledger)]
    if not ledger.lone_calls:
        causes += frames.saved_registers(ledger)
    causes += [*inlining_causes(ledger), *devirtualised_calls(ledger)]
    causes += [*calls.other_overloads(ledger), *source_edits(ledger)]
    loops = source_loops(ledger) if ledger.has_places else []
    causes += [
        *library.library_calls(ledger, loops),
        *loop_causes(ledger, loops),
        *control.jump_tables(ledger),
    ]
    # Without source lines, the calls that an inlined function brings along look like new ones.
    if not any(cause.kind == INLINING and cause.bytes is None for cause in causes):
        causes += [*calls.other_calls(ledger), *calls.tail_calls(ledger)]
    causes += [*frames.saved_registers(ledger), *frames.optimisation_level(ledger, change)]
    if ledger.has_places:
        causes += [*selection.vector_code(ledger), *selection.selects(ledger)]
        causes += [*repeats.repeated_inlining(ledger), *repeats.repeated_calls(ledger)]
        causes += repeats.repeated_code(ledger)
    if all(cause.bytes is not None for cause in causes):
        causes += [*control.block_layout(ledger), *selection.register_copies(ledger)]
        causes += selection.encodings(ledger)
    return causes
