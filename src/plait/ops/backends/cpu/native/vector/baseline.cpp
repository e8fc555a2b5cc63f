#include "ops/backends/cpu/native/vector/routines.h"

constinit const plait::vector::InstructionSet plait::vector::kBaseline = kCompiled;
