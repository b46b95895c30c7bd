"""Count the instructions, blocks and values in LLVM IR, as LLVM prints it."""

import re

_FUNCTION = re.compile(r'^define [^\n]*?@("[^"\n]*"|[-\w$.]+)\(([^\n]*)\n(.*?)^}', re.MULTILINE | re.DOTALL)
# An instruction is indented by two spaces; the lines that continue one are deeper, or close a switch.
_INSTRUCTION = re.compile(r"\n  (?![ \];]|(?:tail )?call void @llvm\.dbg\.)")
_RESULT = re.compile(r"\n  %")
_LABEL = re.compile(r"\n[^\s;]")
_BRACKETED = re.compile(r"\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]|<[^<>]*>")


def ops_by_function(text: str) -> dict[str, int]:
    """Return the number of instructions in each function that the IR defines, without debug intrinsics."""
    return {
        name.strip('"'): len(_INSTRUCTION.findall("\n" + body)) for name, _, body in _FUNCTION.findall(text)
    }


def ir_size(text: str) -> dict[str, int]:
    """Count the instructions, basic blocks and values in all the functions of some LLVM IR.

    The result has them under the keys `compile_ir_ops`, `compile_ir_blocks` and `compile_ir_values`. A value
    is an argument or the result of an instruction.
    """
    ops = blocks = values = 0
    for _, signature, body in _FUNCTION.findall(text):
        ops += len(_INSTRUCTION.findall("\n" + body))
        blocks += 1 + len(
            _LABEL.findall(body)
        )  # The pattern misses the entry's label, which is the first line.
        values += _argument_count(signature) + len(_RESULT.findall("\n" + body))
    return {"compile_ir_ops": ops, "compile_ir_blocks": blocks, "compile_ir_values": values}


def _argument_count(signature: str) -> int:
    """Return the number of a function's arguments, given its signature from after the opening parenthesis."""
    signature = re.sub(r'"[^"]*"', "name", signature)
    replaced = 1
    while replaced:
        signature, replaced = _BRACKETED.subn("", signature)
    return sum("%" in argument for argument in signature.partition(")")[0].split(","))
