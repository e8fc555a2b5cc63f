#include "engine/gpu/simulator/native/bindings.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "engine/gpu/simulator/native/simulator.h"
#include "engine/native/python.h"

namespace plait::gpu::simulator {
namespace {

using namespace nb::literals;

void raise_unless_success(Status status) {
  if (status == kSuccess) return;
  const char* reason = nullptr;
  driver().cuGetErrorString(status, &reason);
  refuse("DeviceError", reason);
}

void touch_ranges(uintptr_t stream, const std::vector<std::tuple<Address, size_t, bool>>& ranges) {
  std::vector<Touch> touches;
  for (const auto& [address, bytes, writes] : ranges) touches.push_back({address, bytes, writes});
  raise_unless_success([&] {
    const WithoutGil released;
    return touch(reinterpret_cast<StreamHandle>(stream), std::move(touches));
  }());
}

void crash_stream(uintptr_t stream) {
  raise_unless_success(crash(reinterpret_cast<StreamHandle>(stream)));
}

}  // namespace

void bind(nb::module_& module) {
  module.def("add_device", add_device, "name"_a);
  module.def("seed", seed, "seed"_a);
  module.def("stall", stall, nb::call_guard<WithoutGil>());
  module.def("resume", resume);
  module.def("set_capacity", set_capacity, "ordinal"_a, "bytes"_a);
  module.def("bytes_allocated", bytes_allocated, "ordinal"_a);
  module.def("pinned_bytes", pinned_bytes);
  module.def("queued", queued, "ordinal"_a);
  module.def("crash", crash_stream, "stream"_a);
  module.def("fail", fail, "function"_a, "status"_a, "after_calls"_a = 0);
  module.def("cancel_failures", cancel_failures);
  module.def("ignore", ignore, "function"_a, "after_calls"_a = 0);
  module.def("calls", calls);
  module.def("start_log", start_log);
  module.def("stop_log", stop_log);
  module.def("touch", touch_ranges, "stream"_a, "touches"_a);
  module.def("register_memory", register_memory, "address"_a, "bytes"_a);
  module.def("unregister_memory", unregister_memory, "address"_a, "bytes"_a);
}

}  // namespace plait::gpu::simulator
