// GPUs simulated on host memory, behind the driver's table. They say nothing about speed.
//
// Streams are queues. Nothing on them runs until some thread waits, and then in a seeded order that
// prefers the newest work. Memory starts as poison. A race, or an access outside an allocation, is
// a device fault, which `cuGetErrorString` describes. Calls that NVIDIA documents as invalid return
// errors. This code does not depend on Python or on the engine, so the tests also build it into a
// `libcuda.so.1`.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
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

// Stands in for a kernel. It runs on whichever thread waits for the stream, and returns the memory
// that it accessed. If it throws a std::exception, the device faults with that message.
using HostFunction = std::function<std::vector<Touch>()>;

// Enqueues a host function as `cuLaunchKernel` enqueues a kernel. It needs the stream's context.
Status enqueue(StreamHandle stream, std::string name, HostFunction work);

// Blocks until all that is on the stream now has run.
Status synchronize(StreamHandle stream);

// The same, for every stream of the current context.
Status synchronize_context();

// Declares the accesses of host code that stands in for a kernel and runs right after this call. It
// blocks until the stream has reached this point, and needs no context. A real kernel would not
// make the host wait, so the race checker does not count this as a synchronisation.
Status touch(StreamHandle stream, std::vector<Touch> touches);

struct Extent {
  Address address;
  size_t bytes;
  int device;  // or kPinned
};
inline constexpr int kPinned = -1;

// The live allocation that holds `address`.
std::optional<Extent> find_allocation(Address address);

// Lets work touch host memory that stands for another library's device memory. Ranges may overlap.
// They are not checked for races.
void register_memory(Address address, size_t bytes);
void unregister_memory(Address address, size_t bytes);

// Modules. The simulator cannot run device code, so it refuses every image until it has a loader.

struct LaunchShape {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
};

struct Kernel {
  std::vector<size_t> parameter_bytes;
  // Is given a pointer to a copy of each parameter, aligned to 16 bytes.
  std::function<std::vector<Touch>(const LaunchShape&, void** parameters)> run;
};

// Each returns nothing if it does not know the name or the image.
using Module = std::function<std::optional<Kernel>(const char* name)>;
using Loader = std::function<Module(const void* image)>;
void set_loader(Loader loader);

// Controls for tests. An unknown ordinal or function name is a std::invalid_argument.

void seed(uint64_t seed);

// Between `stall` and `resume`, devices accept work but run none, so a wait for it blocks. Pairs
// may be nested. `stall` first waits for the operation that is running.
void stall();
void resume();

void set_capacity(int ordinal, size_t bytes);
size_t bytes_allocated(int ordinal);
size_t pinned_bytes();

// Kernels, copies and fills that have not yet run.
size_t queued(int ordinal);

// Puts an illegal access on the stream. It needs no context.
Status crash(StreamHandle stream);

// After `after_calls` more calls of the function, one call does nothing and returns `status`.
void fail(const std::string& function, Status status, size_t after_calls = 0);
inline void ignore(const std::string& function, size_t after_calls = 0) {
  fail(function, kSuccess, after_calls);
}
// Cancels the injected failures that have not happened yet.
void cancel_failures();

// Counts by function name. Here, in the log and in `fail`, `enqueue` is `cuLaunchKernel`.
std::map<std::string, size_t> calls();

// The stream is 0 for a function that takes none.
using Log = std::vector<std::pair<std::string, uintptr_t>>;
void start_log();
Log stop_log();

}  // namespace plait::gpu::simulator
