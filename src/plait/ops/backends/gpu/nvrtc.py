"""NVIDIA's run-time compiler, through ctypes. It needs no driver, and runs without the GIL."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from plait.engine._errors import DeviceError
from plait.engine.gpu import libraries


class Program(NamedTuple):
    cubin: bytes
    """Empty if the options name a virtual architecture, such as `compute_90`."""
    ptx: bytes
    """Ends with a zero byte, as the driver requires."""
    symbols: list[str]
    """The lowered form of each name."""
    log: str


def architectures() -> list[int]:
    """Those that this NVRTC can compile for, such as 90 for compute capability 9.0."""
    count = ctypes.c_int()
    _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
    found = (ctypes.c_int * count.value)()
    _call("nvrtcGetSupportedArchs", found)
    return list(found)


def compile_program(source: str, names: Sequence[str], options: Sequence[str]) -> Program:
    """Compiles `source`, and instantiates the kernels that the C++ expressions `names` denote."""
    program = ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"plait.cu", 0, None, None)
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name.encode())
        flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        status = libraries.nvrtc().nvrtcCompileProgram(program, len(options), flags)
        log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            subject = names[0] if len(names) == 1 else f"{len(names)} kernels"
            raise _error(status, f"cannot compile {subject} with {' '.join(options)}", log)
        symbols = [_lowered(program, name) for name in names]
        return Program(_output(program, "CUBIN"), _output(program, "PTX"), symbols, log)
    finally:
        libraries.nvrtc().nvrtcDestroyProgram(ctypes.byref(program))


def _lowered(program: ctypes.c_void_p, name: str) -> str:
    symbol = ctypes.c_char_p()
    _call("nvrtcGetLoweredName", program, name.encode(), ctypes.byref(symbol))
    assert symbol.value is not None
    return symbol.value.decode()


def _output(program: ctypes.c_void_p, kind: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{kind}Size", program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    if size.value:
        _call(f"nvrtcGet{kind}", program, buffer)
    return buffer.raw


def _call(function: str, *arguments: object) -> None:
    if status := getattr(libraries.nvrtc(), function)(*arguments):
        raise _error(status, f"failed in {function}")


def _error(status: int, what: str, log: str = "") -> DeviceError:
    describe = libraries.nvrtc().nvrtcGetErrorString
    describe.restype = ctypes.c_char_p
    major, minor = libraries.nvrtc_version()
    return DeviceError(f"NVRTC {major}.{minor} {what}: {describe(status).decode()}\n{log}".strip())
