// The kinds of stage, other than copies.
#include "ops/backends/gpu/native/stages.h"

#include "engine/gpu/native/bindings.h"
#include "ops/backends/gpu/native/copies.h"
#include "ops/backends/gpu/native/fused.h"
#include "ops/backends/gpu/native/host_kernels.h"

namespace plait::gpu {
namespace {

class EnqueueCommands final : public Stage {
 public:
  EnqueueCommands(int location, nb::list commands) : location_(location) {
    for (nb::handle item : commands)
      commands_.push_back(nb::cast<const CommandHandle&>(item).command);
  }

  Async execute(OperatorRun& run) const override {
    size_t enqueued = 0;
    const auto enqueue_the_rest = [&](Stream&) {
      for (; enqueued < commands_.size(); ++enqueued) {
        commands_[enqueued]->enqueue(run, location_);
        run.begin_writing();
      }
    };
    try {
      run.enqueue(location_, enqueue_the_rest);
      co_return;
    } catch (const Fault& fault) {
      if (fault.error_class != "AllocationError") throw;
    }
    // The driver and cuBLAS allocate on first use, and our pool may be caching all the free memory.
    co_await empty_pool(run.stream(location_).device);
    run.enqueue(location_, enqueue_the_rest);
  }

 private:
  int location_;
  std::vector<std::shared_ptr<const Command>> commands_;
};

class Synchronize final : public Stage {
  Async execute(OperatorRun& run) const override { return run.synchronize(); }
};

class RunOnHost final : public Stage {
 public:
  RunOnHost(nb::list steps, bool is_large) : kernels_(steps), is_large_(is_large) {}

  Async execute(OperatorRun& run) const override {
    if (is_large_) co_await run.stream(0).device.copier.enter();
    const OperatorRun::TraceSpan span(run);
    kernels_.run(HostKernels::slots_of(run, kOnHost));
  }

 private:
  HostKernels kernels_;
  bool is_large_;
};

// Calls `function(address of each slot, scalars, StreamAccess)`. On the host the last is None.
class CallPython final : public Stage {
 public:
  CallPython(int location, nb::handle function) : location_(location), function_(function.ptr()) {}

  Async execute(OperatorRun& run) const override {
    try {
      co_await attempt(run);
      co_return;
    } catch (const Fault& fault) {
      if (location_ == kOnHost || fault.error_class != "AllocationError") throw;
    }
    // Python code cannot wait for memory itself, because earlier tasks may need its thread.
    co_await make_room(run.stream(location_).device, run.device_task.sequence());
    co_await attempt(run);
  }

 private:
  Async attempt(OperatorRun& run) const {
    if (location_ != kOnHost) run.enqueue(location_, [](Stream&) {});
    std::exception_ptr error;
    Async call = run.in_python([this, &run] { call_function(run); });
    try {
      co_await call;
    } catch (const Fault&) {
      error = std::current_exception();
    }
    if (location_ != kOnHost) run.device_task.record_uses(run.stream(location_));
    if (error) std::rethrow_exception(error);
  }

  void call_function(OperatorRun& run) const {
    nb::list addresses;
    for (char* slot : HostKernels::slots_of(run, location_))
      addresses.append(reinterpret_cast<uintptr_t>(slot));
    const nb::bytes scalars(run.scalars().begin(), run.scalars().size() * sizeof(uint64_t));
    const nb::object stream =
        location_ == kOnHost
            ? nb::none()
            : nb::cast(StreamAccess{run.stream(location_), run.device_task.sequence()});
    call(function_.get(), addresses, scalars, stream);
  }

  int location_;
  Kept function_;
};

template <class S, class... Args>
void add(StagedProgram& program, Args... args) {
  program.stages.push_back(std::make_shared<const S>(args...));
}

}  // namespace

void bind_stages(nb::module_& module) {
  module.attr("ON_HOST") = kOnHost;
  nb::enum_<StreamKind>(module, "StreamKind")
      .value("compute", StreamKind::compute)
      .value("copy_in", StreamKind::copy_in)
      .value("copy_out", StreamKind::copy_out);

  using Self = StagedProgram&;
  nb::class_<StagedProgram>(module, "Program")
      .def(nb::init<>())
      .def("add_location",
           [](Self self, Device& device, StreamKind stream, int64_t scratch_bytes) {
             self.locations.push_back({&device, stream, scratch_bytes});
           })
      .def("add_check",
           [](Self self, const CheckHandle& handle) { self.checks.push_back(handle.check); })
      .def("enqueue", add<EnqueueCommands, int, nb::list>)
      .def("synchronize", add<Synchronize>)
      .def("run_on_host", add<RunOnHost, nb::list, bool>)
      .def("call_python",
           [](Self self, int location, nb::handle function) {
             self.calls_python = true;
             add<CallPython>(self, location, function);
           })
      .def("copy",
           [](Self self, int from_location, nb::handle from, int to_location, nb::handle to,
              int64_t bytes) {
             self.stages.push_back(
                 copy_stage(from_location, Operand(from), to_location, Operand(to), bytes));
           })
      .def_rw("host_scratch_bytes", &StagedProgram::scratch_bytes)
      .def_rw("bytes_allocated", &StagedProgram::bytes_allocated)
      .def_rw("is_speculative", &StagedProgram::is_speculative);
  bind_fused(module);
}

}  // namespace plait::gpu
