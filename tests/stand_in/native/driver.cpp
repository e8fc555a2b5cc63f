// The simulator as a libcuda.so.1. An image is `host:` and the path of a shared library.
//
// PLAIT_STAND_IN_GPUS is the number of devices, 1 by default. PLAIT_TEST_SEED seeds their order.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "engine/gpu/simulator/native/entry_points.h"
#include "running.h"

namespace simulator = plait::gpu::simulator;
using plait::gpu::Address, plait::gpu::Status;
using plait::gpu::ContextHandle, plait::gpu::EventHandle, plait::gpu::FunctionHandle;
using plait::gpu::ModuleHandle, plait::gpu::StreamHandle;

namespace stand_in {
namespace {

simulator::Module load(const void* image) {
  const std::string_view prefix = "host:";
  const char* const text = static_cast<const char*>(image);
  if (std::strncmp(text, prefix.data(), prefix.size()) != 0) return nullptr;
  void* const library = dlopen(text + prefix.size(), RTLD_NOW);
  if (!library) {
    std::fprintf(stderr, "%s\n", dlerror());
    return nullptr;
  }
  return [library](const char* name) -> std::optional<simulator::Kernel> {
    const auto describe = reinterpret_cast<Entry (*)()>(dlsym(library, name));
    if (!describe) return std::nullopt;
    const Entry entry = describe();
    return simulator::Kernel{{entry.parameter_bytes, entry.parameter_bytes + entry.parameter_count},
                             std::bind_front(run, entry)};
  };
}

long number_from_environment(const char* name, long otherwise) {
  const char* const text = std::getenv(name);
  return text ? std::atol(text) : otherwise;
}

__attribute__((constructor)) void start() {
  for (long i = 0; i < number_from_environment("PLAIT_STAND_IN_GPUS", 1); ++i) {
    simulator::add_device("stand-in GPU " + std::to_string(i));
  }
  simulator::seed(number_from_environment("PLAIT_TEST_SEED", 0));
  simulator::set_loader(load);
}

}  // namespace
}  // namespace stand_in

extern "C" {

// Each symbol is an indirect function, which the loader resolves to the simulator's.
#define PLAIT_EXPORT(name, ...)                             \
  static auto resolve_##name() { return &simulator::name; } \
  Status name(__VA_ARGS__) __attribute__((ifunc("resolve_" #name)));
PLAIT_DRIVER_FUNCTIONS(PLAIT_EXPORT)

// The simulator's controls, for ctypes.

int stand_in_add_device(const char* name) { return simulator::add_device(name); }
void stand_in_seed(size_t seed) { simulator::seed(seed); }
void stand_in_stall() { simulator::stall(); }
void stand_in_resume() { simulator::resume(); }
void stand_in_set_capacity(int ordinal, size_t bytes) { simulator::set_capacity(ordinal, bytes); }
long stand_in_queued(int ordinal) { return simulator::queued(ordinal); }
long stand_in_calls(const char* function) { return simulator::calls().at(function); }
Status stand_in_crash(StreamHandle stream) { return simulator::crash(stream); }

void stand_in_fail(const char* function, Status status, size_t after_calls) {
  simulator::fail(function, status, after_calls);
}
}
