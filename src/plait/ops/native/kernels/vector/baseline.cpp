#include "ops/native/kernels/vector/routines.h"

constinit const plait::vector::InstructionSet plait::vector::kBaseline = kCompiled;
