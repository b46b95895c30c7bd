"""Assembly text for the instruction sets that Capstone decodes."""

import capstone


def capstone_text(disassembler: capstone.Cs, code: bytes, address: int) -> str:
    """Return the assembly text of the instruction that has the bytes `code` and lies at `address`.

    If Capstone cannot decode the bytes, return `.insn` followed by the instruction as a hexadecimal number.
    """
    for _, _, mnemonic, operands in disassembler.disasm_lite(code, address, 1):
        return f"{mnemonic} {operands}".strip()
    return f".insn {code[::-1].hex()}"
