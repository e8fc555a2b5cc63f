"""The least that a launch can cost: `cuLaunchKernel` in a native loop, with no Plait around it."""

import ctypes
import os
import subprocess
import tempfile
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from plait.engine.gpu import probe
from plait.ops.backends.gpu import compiling
from plait.ops.backends.gpu.commands import CudaKernel

ELEMENTS = 16
ADD = CudaKernel(
    "__global__ void add(float* a, float* b) { a[threadIdx.x] += b[threadIdx.x]; }", "add"
)
LOOP = f"""
using Launch = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   void*, void**, void**);

extern "C" int repeat(Launch* launch, void* kernel, void* stream, void* a, void* b, int count) {{
  void* parameters[] = {{&a, &b}};
  for (int i = 0; i < count; ++i) {{
    if (int status = launch(kernel, 1, 1, 1, {ELEMENTS}, 1, 1, 0, stream, parameters, nullptr)) {{
      return status;
    }}
  }}
  return 0;
}}
"""
NON_BLOCKING, UNTIMED = 1, 2


def build_loop():
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "loop.so")
        command = [os.environ.get("CXX", "c++"), "-O2", "-shared", "-fPIC", "-xc++", "-"]
        subprocess.run([*command, "-o", library], input=LOOP, text=True, check=True)
        return ctypes.CDLL(str(library)).repeat


def check(status, function):
    if status:
        raise RuntimeError(f"{function} failed with status {status}")


class BareLaunch:
    """It makes the first GPU's primary context current on the calling thread."""

    def __init__(self):
        capability = tuple(map(int, probe.cards()[0].compute_capability.split(".")))
        image, symbol = compiling.compile_kernel(ADD, capability)
        self.driver, self.loop = ctypes.CDLL(probe.DRIVER), build_loop()
        device, context, module = c_int(), c_void_p(), c_void_p()
        self.kernel, self.stream, self.event = c_void_p(), c_void_p(), c_void_p()
        self.arrays = c_uint64(), c_uint64()
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuModuleLoadData", byref(module), image)
        self.call("cuModuleGetFunction", byref(self.kernel), module, symbol.encode())
        self.call("cuStreamCreate", byref(self.stream), NON_BLOCKING)
        self.call("cuEventCreate", byref(self.event), UNTIMED)
        for array in self.arrays:
            self.call("cuMemAlloc_v2", byref(array), c_size_t(4 * ELEMENTS))

    def call(self, function, *arguments):
        check(getattr(self.driver, function)(*arguments), function)

    def run(self, count):
        """Returns when the device has run them all."""
        launch = self.driver.cuLaunchKernel
        check(self.loop(launch, self.kernel, self.stream, *self.arrays, count), "cuLaunchKernel")
        self.call("cuEventRecord", self.event, self.stream)
        self.call("cuEventSynchronize", self.event)
