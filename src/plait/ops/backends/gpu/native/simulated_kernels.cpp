// A simulated GPU cannot run CUDA source without a compiler, so it is given the CPU's kernels.
#include <cstring>

#include "engine/gpu/simulator/native/simulator.h"
#include "ops/backends/gpu/native/host_kernels.h"

namespace plait::gpu {
namespace {

constexpr int kPoison = 0xFF;

// A CPU kernel's Fault, as it is stored in the report buffer.
struct Report {
  char error_class[32];
  char message[Device::kReportBytes - sizeof error_class];
};

class SimulatedKernels final : public Command {
 public:
  // The first command of a program poisons the memory that is new to the task.
  SimulatedKernels(nb::list steps, bool is_first) : kernels_(steps), is_first_(is_first) {}

  void enqueue(const OperatorRun& run, int location) const override {
    Stream& stream = run.stream(location);
    std::vector<simulator::Touch> touches, fresh;
    const auto touch = [&](Address address, int64_t bytes, bool writes, bool is_new) {
      if (bytes == 0) return;
      touches.push_back({address, static_cast<size_t>(bytes), writes});
      if (is_new && is_first_) fresh.push_back(touches.back());
    };
    for (const Access& access : run.accesses()) {
      const Block* block = access.variable->block;
      if (!block || &block->device != &stream.device) continue;
      const int64_t end = std::min(access.range.end, access.variable->bytes());
      touch(block->address + access.range.begin, end - access.range.begin, access.writes(),
            access.mode == Mode::create);
    }
    touch(run.address(location, kScratchSlot, 0), run.program.locations[location].scratch_bytes,
          true, true);
    auto* report = reinterpret_cast<Report*>(run.address(location, kReportSlot, 0));

    // The function owns what it needs, because a task ends as soon as its device has failed.
    auto work = [=, this, program = run.device_task.task().program, scalars = run.scalars(),
                 slots = HostKernels::slots_of(run, location)]() mutable {
      slots[kScalarSlot] = reinterpret_cast<char*>(scalars.data());
      for (const auto& [address, bytes, writes] : fresh)
        std::memset(reinterpret_cast<void*>(address), kPoison, bytes);
      try {
        kernels_.run(slots);
      } catch (const Fault& fault) {
        fault.error_class.copy(report->error_class, sizeof report->error_class - 1);
        fault.message.copy(report->message, sizeof report->message - 1);
      }
      return touches;
    };
    stream.device.check(simulator::enqueue(stream.handle, run.program.name, work),
                        "cuLaunchKernel");
  }

 private:
  HostKernels kernels_;
  bool is_first_;
};

class FaultCheck final : public Check {
  void read(const char* reports) const override {
    const auto* report = reinterpret_cast<const Report*>(reports);
    if (report->error_class[0]) throw Fault{report->error_class, report->message};
  }
};

}  // namespace

void bind_simulated_kernels(nb::module_& module) {
  module.def("simulated_kernels", make_command<SimulatedKernels, nb::list, bool>);
  module.def("fault_check", [] { return CheckHandle{std::make_shared<FaultCheck>()}; });
}

}  // namespace plait::gpu
