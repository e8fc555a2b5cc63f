// CMakeLists.txt gives this file its instruction set.
#ifdef __x86_64__
#include "ops/backends/cpu/native/vector/routines.h"

constinit const plait::vector::InstructionSet plait::vector::kAvx512 = kCompiled;
#endif
