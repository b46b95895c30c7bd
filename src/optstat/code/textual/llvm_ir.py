"""Read the functions of LLVM IR, as LLVM prints it or as people write it."""

import re
from collections.abc import Iterator

from optstat.code.decode.rules import Rules
from optstat.code.textual.ir_normal import IrModule
from optstat.code.textual.ir_syntax import CONTINUATION, NAME, STATEMENT
from optstat.code.textual.text_function import TextFunction

_INTRINSIC = re.compile(r'[^@"]*@(llvm\.[\w.]+?)(?:\.(?:(?:nx)?v\d+\w+|b?f\d+|i\d+|p\d\w*|s_\w+))*\(')
_LOCAL = re.compile(rf"%{NAME}")
_ADDRESS = re.compile(rf"(?:ptr|\*|addrspace\(\d+\))\s+(%{NAME})\s*(?=,\s*(?:align|!)|$|\s[a-z])")


def functions(source: str, rules: Rules) -> Iterator[TextFunction]:
    """Yield each function that some LLVM IR defines, with its hash. `rules` classifies the instructions.

    Functions marked `available_externally` are skipped, since no machine code is made for them.
    """
    module = IrModule(source)
    for definition in module.definitions():
        words = set(definition.before_name.split())
        if words & {"internal", "private"}:
            linkage = "local"
        elif words & {"linkonce", "linkonce_odr", "weak_odr"}:
            linkage = "comdat"
        else:
            linkage = "global"
        ops = list(_ops(definition.statements, rules))
        yield TextFunction(definition.symbol, linkage, ops, module.normal(definition).hash)


def _ops(statements: list[str], rules: Rules) -> Iterator[int]:
    """Classify each instruction among one function's LLVM IR statements, and yield the id from `rules`.

    A call of an intrinsic is classified by the intrinsic's name, and not as `call`. A load or store whose
    address comes from an `alloca` gets `<alloca>` appended to its operands, so that `rules` can count it as a
    stack access.
    """
    on_stack: set[str] = set()
    for statement in filter(None, map(STATEMENT.match, statements)):
        result, mnemonic, operands = statement.groups()
        if CONTINUATION.fullmatch(mnemonic):
            continue
        if mnemonic == "call" and (intrinsic := _INTRINSIC.match(operands)):
            mnemonic = intrinsic[1]
        elif mnemonic == "alloca" or (
            mnemonic in ("getelementptr", "bitcast", "addrspacecast")
            and on_stack & {*_LOCAL.findall(operands)}
        ):
            on_stack.add(result)
        elif mnemonic in ("load", "store") and on_stack & {*_ADDRESS.findall(operands)[-1:]}:
            operands += " <alloca>"
        yield rules.op(mnemonic, operands)
