// GPUs simulated on host memory, behind the driver's table. They say nothing about speed.
//
// Streams are queues. Nothing on them runs until some thread waits, and then in a seeded order that
// prefers the newest work. Memory starts as poison. A race, or an access outside an allocation, is
// a device fault, which `cuGetErrorString` describes. What the driver's documents say that it
// refuses is refused. This code knows nothing of Python or of the engine, so the tests also build
// it into a `libcuda.so.1`.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/gpu/native/driver.h"

namespace plait::gpu::simulator {

const Driver& driver();

// Returns the ordinal of a new device. `name` is for messages.
int add_device(std::string name);

// Bytes that a piece of work has read or written.
struct Touch {
  Address address;
  size_t bytes;
  bool writes;
};

// Runs at its turn, on whichever thread waits, and says what it touched.
using Work = std::function<std::vector<Touch>()>;

// Puts host code on a stream, as `cuLaunchKernel` puts a kernel. It needs the stream's context.
Status enqueue(StreamHandle stream, std::string name, Work work);

// Blocks until all that is on the stream now has run.
Status synchronize(StreamHandle stream);

}  // namespace plait::gpu::simulator
