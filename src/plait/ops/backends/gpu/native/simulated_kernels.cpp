// A simulated GPU cannot run CUDA source without a compiler, so it is given the CPU's kernels.
#include <cstring>

#include "engine/gpu/simulator/native/simulator.h"
#include "ops/backends/gpu/native/fused.h"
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
  SimulatedKernels(HostKernels kernels, bool is_first)
      : kernels_(std::move(kernels)), is_first_(is_first) {}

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

// It outlives the tasks of its pass, and makes the CPU's kernel once the addresses are known.
class PassKernel final : public Kernel {
 public:
  explicit PassKernel(const Pass& pass)
      : fusion_(pass.fusion),
        places_(pass.places),
        slots_(pass.slots),
        scratch_bytes_(pass.scratch_bytes) {
    for (const Task* task : pass.fusion.tasks) programs_.push_back(task->program);
  }

  void run(char* const* slots, int64_t) const override {
    Fusion fusion = fusion_;
    for (size_t i = 0; i < places_.size(); ++i)
      fusion.values[i].address = slots[places_[i].slot] + places_[i].offset;
    int64_t bytes = scratch_bytes_;
    const HostKernels kernel(Fusion::make_kernel(fusion, /*threads=*/1, bytes));
    // The kernel keeps its registers after the reduction's scratch, where the device has no room.
    std::vector<char> scratch(bytes, static_cast<char>(kPoison));
    HostKernels::Slots own(slots, slots + slots_);
    own[kScratchSlot] = scratch.data();
    kernel.run(own);
    std::copy_n(scratch.data(), scratch_bytes_, slots[kScratchSlot]);
  }

 private:
  Fusion fusion_;
  std::vector<Pass::Place> places_;
  size_t slots_;
  int64_t scratch_bytes_;
  std::vector<std::shared_ptr<const Program>> programs_;
};

class EnqueuePass final : public Stage {
 public:
  explicit EnqueuePass(const Pass& pass)
      : command_(HostKernels(std::make_shared<PassKernel>(pass)), /*is_first=*/true) {}

  Async execute(OperatorRun& run) const override {
    run.enqueue(0, [&](Stream&) { command_.enqueue(run, 0); });
    co_return;
  }

 private:
  SimulatedKernels command_;
};

class FaultCheck final : public Check {
  void read(const char* reports) const override {
    const auto* report = reinterpret_cast<const Report*>(reports);
    if (report->error_class[0]) throw Fault{report->error_class, report->message};
  }
};

}  // namespace

std::shared_ptr<const StagedProgram> simulate_pass(const Pass& pass) {
  const StagedProgram& first = pass.fusion.tasks[0]->gpu_run->program;
  auto program = std::make_shared<StagedProgram>();
  program->name = first.name;
  program->slots = pass.slots;
  program->locations = {{first.locations[0].device, StreamKind::compute, 0}};
  program->stages = {std::make_shared<EnqueuePass>(pass)};
  return program;
}

void bind_simulated_kernels(nb::module_& module) {
  module.def("simulated_kernels", [](nb::list steps, bool is_first) {
    return make_command<SimulatedKernels>(HostKernels(steps), is_first);
  });
  module.def("fault_check", [] { return CheckHandle{std::make_shared<FaultCheck>()}; });
}

}  // namespace plait::gpu
