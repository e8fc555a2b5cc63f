"""The source text of each kernel, put together from the files in `kernels/`.

A source is one text with no `#include`, so that it alone determines what is compiled. A file names
the others that it needs in `#include "..."` lines, which are resolved here.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from plait.ops.backends.gpu.commands import CudaKernel
from plait.ops.core.dtypes import DType, bool_

FOLDER = Path(__file__).parent / "kernels"
COMMON_HEADERS = ("numbers.cuh", "launch.cuh")

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_PART_START = re.compile(r'^(?=#line 1 ")', re.MULTILINE)


@cache
def kernel(name: str) -> CudaKernel:
    """A kernel such as `ranking::merge<float32>`. Its namespace is also the name of its file."""
    return CudaKernel(file_source(f"{name.partition('::')[0]}.cu"), name)


def generated(text: str, *includes: str) -> tuple[str, str]:
    """A translation unit for generated code, and the unique namespace that holds the code."""
    namespace = f"generated_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    own = _part(namespace, f"namespace {namespace} {{\n{text}}}\n")
    return _join([*map(file_source, (*COMMON_HEADERS, *includes)), own]), namespace


def joined(kernels: Iterable[CudaKernel]) -> str:
    """One translation unit that defines all the kernels, with each file in it once."""
    return _join(dict.fromkeys(each.source for each in kernels))


def type_name(dtype: DType) -> str:
    return "boolean" if dtype == bool_ else dtype.name


def word_name(dtype: DType) -> str:
    """The unsigned type of the same width, for a kernel that only moves elements."""
    return f"uint{8 * dtype.itemsize}"


def struct_name(function: str) -> str:
    """The C++ struct of a function: `LogSoftmax` for "log_softmax"."""
    return function.title().replace("_", "")


@cache
def file_source(file: str) -> str:
    """The file, after everything that it needs."""
    text = (FOLDER / file).read_text("ascii")
    needed = _INCLUDE.findall(text)
    if file not in COMMON_HEADERS:
        needed = [*COMMON_HEADERS, *needed]
    return _join([*map(file_source, needed), _part(Path(file).name, _INCLUDE.sub("", text))])


def _part(name: str, text: str) -> str:
    return f'#line 1 "{name}"\n{text}'


def _join(sources: Iterable[str]) -> str:
    return "".join(dict.fromkeys(part for each in sources for part in _PART_START.split(each)))
