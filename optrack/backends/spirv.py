"""A SPIR-V module's instructions: whether they are whole, and which of them decide what it computes."""

from collections.abc import Iterator

from optrack.backends.elf import ELF_MAGIC

MAGIC, HEADER_BYTES = 0x07230203, 20
# OpSourceContinued, OpSource, OpString, OpLine, OpNoLine, OpModuleProcessed
_DEBUG_OPCODES = {2, 3, 7, 8, 317, 330}
_OP_EXT_INST_IMPORT, _OP_EXT_INST = 11, 12
_OP_ENTRY_POINT, _OP_FUNCTION, _OP_FUNCTION_END, _OP_FUNCTION_CALL = 15, 54, 56, 57
_OP_TYPE_POINTER, _OP_FUNCTION_PARAMETER, _OP_VARIABLE = 32, 55, 59
_IN_WORKGROUP, _IN_FUNCTION = 4, 7


def _is_spirv(content: bytes) -> bool:
    return int.from_bytes(content[:4], "little") == MAGIC


def instructions(module: bytes) -> Iterator[tuple[int, int, memoryview]]:
    """Each one's opcode, first byte and words. In a damaged module there may be other than the first word states."""
    words = memoryview(module)[: len(module) & ~3].cast("I")
    at, end = HEADER_BYTES // 4, len(words)
    while at < end:
        following = at + (words[at] >> 16 or 1)
        yield words[at] & 0xFFFF, 4 * at, words[at:following]
        at = following


def flaw(module: bytes) -> str | None:
    """Why these bytes are not a whole module with a kernel in it."""
    if not module:
        return "it is empty"
    if module.startswith(ELF_MAGIC):
        return "it is an ELF file, not SPIR-V"
    if not _is_spirv(module):
        return "it is not SPIR-V: its magic number is wrong"
    if len(module) % 4 or len(module) < HEADER_BYTES:
        return "it is truncated: it ends in the middle of a word or of its header"
    kernels, called, defined, in_function = set[int](), set[int](), set[int](), False
    for opcode, start, words in instructions(module):
        if words[0] >> 16 == 0:
            return f"it is damaged: the instruction at byte {start:,} has no length"
        if words[0] >> 16 > len(words):
            return "it is truncated: it ends in the middle of an instruction"
        if opcode == _OP_FUNCTION_END:
            in_function = False
        elif opcode == _OP_FUNCTION:
            in_function = True
            defined.update(words[2:3])
        elif opcode == _OP_ENTRY_POINT:
            kernels.update(words[2:3])
        elif opcode == _OP_FUNCTION_CALL:
            called.update(words[3:4])
    if in_function or not kernels | called <= defined:
        return "it is truncated: it ends before its functions do"
    return None if kernels else "it is truncated, or holds no kernel: it has no entry point"


def entry_point(module: bytes) -> str | None:
    """The name of its first kernel."""
    names = (bytes(words[3:]) for opcode, _, words in instructions(module) if opcode == _OP_ENTRY_POINT)
    return next((name.partition(b"\0")[0].decode(errors="replace") for name in names), None)


def count_arguments(module: bytes) -> int:
    """Of its first kernel, other than pointers to shared memory."""
    kernel, function, shared, count = b"", b"", set[bytes](), 0
    for opcode, _, words in instructions(module):
        if opcode == _OP_ENTRY_POINT:
            kernel = kernel or bytes(words[2:3])
        elif opcode == _OP_TYPE_POINTER and _IN_WORKGROUP in words[2:3]:
            shared.add(bytes(words[1:2]))
        elif opcode == _OP_FUNCTION:
            function = bytes(words[2:3])
        elif opcode == _OP_FUNCTION_PARAMETER:
            count += function == kernel and bytes(words[1:2]) not in shared
    return count


def has_private_memory(module: bytes) -> bool:
    return any(opcode == _OP_VARIABLE and _IN_FUNCTION in words[3:4] for opcode, _, words in instructions(module))


def without_debug(module: bytes) -> bytes:
    if not _is_spirv(module):
        return module
    kept: list[bytes | memoryview] = [module[:8]]
    debug_sets = set[bytes]()
    for opcode, _, words in instructions(module):
        if opcode == _OP_EXT_INST_IMPORT and b"debug" in bytes(words).lower():
            debug_sets.add(bytes(words[1:2]))
        elif opcode not in _DEBUG_OPCODES and not (opcode == _OP_EXT_INST and bytes(words[3:4]) in debug_sets):
            kept.append(words)
    return b"".join(kept)
