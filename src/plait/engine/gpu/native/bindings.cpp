// Devices, and the memory that CuPy takes from them, for Python.
#include "engine/gpu/native/bindings.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "engine/gpu/native/allocation_queue.h"
#include "engine/gpu/simulator/native/simulator.h"
#include "engine/native/calls.h"

namespace plait::gpu {
namespace {

const Driver& real_driver() try {
  static const Driver driver = load_driver();
  return driver;
} catch (const std::runtime_error& error) {
  PyErr_SetString(PyExc_OSError, error.what());
  throw nb::python_error();
}

nb::tuple start() {
  const Driver& driver = real_driver();
  const Status status = call_without_gil([&] { return driver.cuInit(0); });
  const char* name = nullptr;
  driver.cuGetErrorName(status, &name);
  int version = 0;
  driver.cuDriverGetVersion(&version);
  return nb::make_tuple(status, name ? name : "an unknown error", version);
}

nb::list cards() {
  const Driver& driver = real_driver();
  const auto check = [](Status status) {
    if (status)
      refuse("DeviceError",
             "CUDA cannot list the GPUs (CUDA error " + std::to_string(status) + ")");
  };
  int count = 0;
  check(driver.cuDeviceGetCount(&count));
  nb::list found;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int card = 0, major = 0, minor = 0;
    char name[256] = {};
    size_t bytes = 0;
    check(driver.cuDeviceGet(&card, ordinal));
    check(driver.cuDeviceGetName(name, sizeof name - 1, card));
    check(driver.cuDeviceTotalMem_v2(&bytes, card));
    check(driver.cuDeviceGetAttribute(&major, kCapabilityMajor, card));
    check(driver.cuDeviceGetAttribute(&minor, kCapabilityMinor, card));
    found.append(nb::make_tuple(static_cast<const char*>(name), bytes, major, minor));
  }
  return found;
}

Device* open_device(plait::Device& context, int ordinal, std::string name, bool is_simulated) {
  const Driver& driver = is_simulated ? simulator::driver() : real_driver();
  return context.open_gpu = call_without_gil([&] { return &Device::open(driver, ordinal, name); });
}

void wait_until_reached(const StreamPositions& positions) {
  wait_inside_task([&] { return std::ranges::all_of(positions, &StreamPosition::is_reached); });
}

void wait_for_free_blocks(Device& device) {
  wait_until_reached(call_without_gil([&] {
    const std::lock_guard held(memory_mutex);
    return device.pool.last_uses();
  }));
}

void empty_cache(Device& device) {
  wait_for_free_blocks(device);
  call_without_gil([&] {
    const std::lock_guard held(memory_mutex);
    device.pool.free_unused();
  });
}

// The driver allocates memory for the code. If that fails, empty our pool and try again.
uintptr_t load_function(Device& device, nb::bytes image, const char* symbol) {
  const auto load = [&, bytes = image.c_str()] {
    return reinterpret_cast<uintptr_t>(
        call_without_gil([&] { return device.load_function(bytes, symbol); }));
  };
  try {
    return load();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_MemoryError)) throw;
  }
  empty_cache(device);
  return load();
}

std::pair<size_t, size_t> memory_info(Device& device) {
  return call_without_gil([&] {
    const CurrentContext current(device);
    size_t free = 0, total = 0;
    device.check(device.driver.cuMemGetInfo_v2(&free, &total), "cuMemGetInfo");
    return std::pair(free, total);
  });
}

// A block that Python holds.
class Memory {
 public:
  Memory(Block& block, const StreamAccess& access)
      : block_(block), stream_(access.stream), is_task_running_(access.is_open) {}
  Memory(const Memory&) = delete;

  ~Memory() {
    Device& device = block_.device;
    if (device.is_inherited()) return;
    if (!*is_task_running_) {  // the caller, or later closures, may have used it too
      call_without_gil([&] { stream_.wait_for_default_stream(); });
      for (size_t i = 0; i < Device::kComputeStreams; ++i) note_use_on(device.compute(i));
    }
    note_use_on(stream_);
    release(block_);
  }

  Address address() const { return block_.address; }

 private:
  // The use is recorded as a read, because a write would replace other streams' uses. The next
  // owner writes the block, and so waits for reads too.
  void note_use_on(Stream& stream) { block_.uses.add(kWhole, /*writes=*/false, stream.advance()); }

  Block& block_;
  Stream& stream_;
  std::shared_ptr<const bool> is_task_running_;
};

Memory* allocate(const StreamAccess& access, int64_t bytes) {
  Stream& stream = access.stream;
  const auto attempt = [&] {
    return call_without_gil(
        [&] { return allocation_queue.allocate_now(access.sequence, bytes, stream); });
  };
  Block* block = attempt();
  if (!block && access.closure) {
    wait_inside_task(scheduler.gpu_uses_finished(access.sequence));
    wait_for_free_blocks(stream.device);
    block = attempt();
  }
  if (!block) refuse("AllocationError", device_full_fault(stream.device, bytes).message);

  call_without_gil([&] {
    StreamPositions conflicts;
    block->uses.find_conflicts(kWhole, /*writes=*/true, conflicts);
    try {
      const CurrentContext current(stream.device);
      for (const StreamPosition conflict : conflicts) stream.wait_for(conflict);
    } catch (const Fault&) {
      release(*block);
      throw;
    }
  });
  if (Task* task = access.closure ? access.closure() : nullptr) {
    scheduler.add_weight(*task, weight_of(task->weight + bytes) - weight_of(task->weight));
  }
  return new Memory(*block, access);
}

}  // namespace

void bind_devices(nb::module_& module) {
  module.def("start", start);
  module.def("cards", cards);
  module.def("open", open_device, nb::rv_policy::reference);

  nb::class_<Device>(module, "Device", nb::never_destruct())
      .def("close", [](Device& device) { call_without_gil([&] { device.close(); }); })
      .def("make_current",
           [](Device& device) {
             ContextHandle before = nullptr;
             device.driver.cuCtxGetCurrent(&before);
             device.driver.cuCtxSetCurrent(device.context);
             return reinterpret_cast<uintptr_t>(before);
           })
      .def("restore_current",
           [](Device& device, uintptr_t before) {
             device.driver.cuCtxSetCurrent(reinterpret_cast<ContextHandle>(before));
           })
      .def("memory_info", memory_info)
      .def("empty_cache", empty_cache)
      .def("load_function", load_function)
      .def_prop_ro("compute_streams",
                   [](Device& device) {
                     nb::list handles;
                     for (size_t i = 0; i < Device::kComputeStreams; ++i)
                       handles.append(reinterpret_cast<uintptr_t>(device.compute(i).handle));
                     return handles;
                   })
      .def_prop_ro(
          "import_stream",
          [](Device& device) { return reinterpret_cast<uintptr_t>(device.copy_in().handle); })
      .def("wait_for_imports", [](Device& device) {
        StreamPositions imported;
        imported.push_back(device.copy_in().advance());
        wait_until_reached(imported);
      });

  nb::class_<Memory>(module, "Memory").def_prop_ro("address", &Memory::address);
  nb::class_<StreamAccess>(module, "StreamAccess")
      .def_prop_ro("handle",
                   [](const StreamAccess& access) {
                     return reinterpret_cast<uintptr_t>(access.stream.handle);
                   })
      .def("close", [](StreamAccess& access) { *access.is_open = false; })
      .def("allocate", allocate, nb::rv_policy::take_ownership);
}

}  // namespace plait::gpu
