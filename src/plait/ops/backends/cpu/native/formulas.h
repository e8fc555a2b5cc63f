// The formulas that the CPU shares with the CUDA kernels.
#pragma once

#include <math.h>

#define __device__
#include "ops/backends/formulas.cuh"
#undef __device__
