"""Assembly text for the instruction sets that Capstone decodes."""

import capstone


def capstone_text(disassembler: capstone.Cs, code: bytes, address: int) -> str:
    """Return the text of the instruction with these bytes, or `.insn` and its word if Capstone lacks it."""
    for _, _, mnemonic, operands in disassembler.disasm_lite(code, address, 1):
        return f"{mnemonic} {operands}".strip()
    return f".insn {code[::-1].hex()}"
