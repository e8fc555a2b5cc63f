"""Tiny shared libraries that pose as NVIDIA's, for the ways in which an installation goes wrong."""

import os
import re
import subprocess

from support import ROOT

# It starts and lists cards as the environment says, and refuses everything else.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>

static int setting(const char* name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}
int cuInit(unsigned flags) { return setting("INIT_STATUS", 0); }
int cuDriverGetVersion(int* version) {
  if (cuInit(0) == 34) return 34;
  *version = setting("DRIVER_VERSION", 13000);
  return 0;
}
int cuGetErrorName(int status, const char** name) {
  *name = status == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : NULL;
  return *name == NULL;
}
int cuGetErrorString(int status, const char** text) { return cuGetErrorName(status, text); }
int cuDeviceGetCount(int* count) {
  *count = setting("CARDS", 2);
  return setting("COUNT_STATUS", 0);
}
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char* name, int room, int device) {
  snprintf(name, room, "Pretend %d", 100 + device);
  return 0;
}
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? 8 : attribute == 76 ? 9 : 1;
  return 0;
}
int cuDeviceTotalMem_v2(size_t* bytes, int device) { *bytes = 80ull << 30; return 0; }
"""


def build(path, source, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", f"-Wl,-soname,{path.name}"]
    command += ["-o", path, "-xc", "-", "-xnone", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def build_driver(folder, without=None):
    """Returns the folder, for LD_LIBRARY_PATH."""
    table = (ROOT / "src/plait/engine/gpu/native/driver.h").read_text()
    others = [name for name in re.findall(r"X\((cu[A-Z]\w+)", table) if f" {name}(" not in DRIVER]
    refusals = (f"int {name}() {{ return 801; }}\n" for name in others if name != without)
    build(folder / "libcuda.so.1", DRIVER + "".join(refusals))
    return str(folder)
