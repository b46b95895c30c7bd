"""Hold the first bytes by which each format of binary is known, so that only the right reader is loaded."""

MACHO_MAGICS = {  # Each tells the order of bytes, as `struct` spells it, and the bits of an address.
    b"\xcf\xfa\xed\xfe": ("<", 64),
    b"\xce\xfa\xed\xfe": ("<", 32),
    b"\xfe\xed\xfa\xcf": (">", 64),
    b"\xfe\xed\xfa\xce": (">", 32),
}
WASM_MAGIC, COMPONENT_MAGIC = b"\0asm\1\0\0\0", b"\0asm\x0d\0\1\0"
COFF_ARCHITECTURES = {0x8664: "x86-64", 0xAA64: "aarch64", 0xA641: "aarch64", 0x14C: "i386", 0x1C4: "arm"}
BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
PE_SIGNATURE = b"PE\0\0"

_DOS_HEADER_BYTES = 64
_USUAL_STARTS = (b"MZ\x90\0", b"MZx\0", b"MZP\0")


def may_be_pe(head: bytes | memoryview) -> bool:
    """Return whether a file that starts with these bytes is a PE file, as far as they tell."""
    if len(head) < _DOS_HEADER_BYTES:
        return bytes(head[:4]) in _USUAL_STARTS
    if head[:2] != b"MZ" or 0 not in bytes(head[:_DOS_HEADER_BYTES]):  # Text may start with MZ too.
        return False
    at = int.from_bytes(head[_DOS_HEADER_BYTES - 4 : _DOS_HEADER_BYTES], "little")
    return PE_SIGNATURE.startswith(bytes(head[at : at + len(PE_SIGNATURE)]))
