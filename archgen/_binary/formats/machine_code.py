"""Whether a kernel's machine code does anything.

NVIDIA does not document the encoding. These opcodes were read off kernels compiled for 7.5 to 12.0.
"""

import struct
from enum import Enum, auto

from archgen._model.versions import Capability

_FIRST_WITH_WIDE_INSTRUCTIONS = Capability(7, 0)
_SMALLEST_BEFORE_THAT = 64
_LONGEST_STUB = 1024
_OPCODE = struct.Struct("<H14x")  # its top bits say only what kinds of operand it has
_ABSOLUTE_CALL, _RELATIVE_CALL, _BRANCH = 0x143, 0x144, 0x147
_FIRST_MEMORY_OPERATION = 0x160
_HARMLESS = (0x182, 0x1AC, 0x187)  # loads of constants, and stores to the stack


class Body(Enum):
    NOTHING = auto()  # it returns or traps
    ONLY_CALLS = auto()  # as a failed assert does, or a printf before a trap
    REAL = auto()


def body_of(code: memoryview, capability: Capability) -> Body:
    if capability < _FIRST_WITH_WIDE_INSTRUCTIONS:
        return Body.ONLY_CALLS if len(code) <= _SMALLEST_BEFORE_THAT else Body.REAL
    if len(code) > _LONGEST_STUB or len(code) % _OPCODE.size:
        return Body.REAL
    opcodes = [word & 0x1FF for (word,) in _OPCODE.iter_unpack(code)]
    touches_memory = any(each >= _FIRST_MEMORY_OPERATION and each not in _HARMLESS for each in opcodes)
    # Every kernel ends with one branch, to itself.
    if touches_memory or opcodes.count(_BRANCH) > 1 or _RELATIVE_CALL in opcodes:
        return Body.REAL
    return Body.ONLY_CALLS if _ABSOLUTE_CALL in opcodes else Body.NOTHING
