// The kinds of stage, other than copies.
#include "ops/backends/gpu/native/stages.h"

#include "engine/gpu/native/bindings.h"
#include "ops/backends/gpu/native/copies.h"
#include "ops/backends/gpu/native/host_kernels.h"

namespace plait::gpu {
namespace {

class PlayRecords final : public Stage {
 public:
  PlayRecords(int site, nb::list records) : site_(site) {
    for (nb::handle item : records) records_.push_back(nb::cast<const RecordHandle&>(item).record);
  }

  Async perform(Run& run) const override {
    size_t played = 0;
    const auto play_the_rest = [&](Stream&) {
      for (; played < records_.size(); ++played) {
        records_[played]->play(run, site_);
        run.begin_writing();
      }
    };
    try {
      run.issue(site_, play_the_rest);
      co_return;
    } catch (const Fault& fault) {
      if (fault.error_class != "AllocationError") throw;
    }
    // The driver and cuBLAS allocate for themselves at a first use, and our pool may have it all.
    co_await empty_pool(run.stream(site_).device);
    run.issue(site_, play_the_rest);
  }

 private:
  int site_;
  std::vector<std::shared_ptr<const Record>> records_;
};

class Synchronize final : public Stage {
  Async perform(Run& run) const override { return run.synchronize(); }
};

class RunOnHost final : public Stage {
 public:
  RunOnHost(nb::list steps, bool is_large) : kernels_(steps), is_large_(is_large) {}

  Async perform(Run& run) const override {
    if (is_large_) co_await run.stream(0).device.copier.enter();
    const Run::Busy busy(run);
    kernels_.run(HostKernels::slots_of(run, kOnHost));
  }

 private:
  HostKernels kernels_;
  bool is_large_;
};

// `function(address of each slot, scalars, StreamAccess)`. On the host the last is None.
class CallPython final : public Stage {
 public:
  CallPython(int site, nb::handle function) : site_(site), function_(function.ptr()) {}

  Async perform(Run& run) const override {
    try {
      co_await attempt(run);
      co_return;
    } catch (const Fault& fault) {
      if (site_ == kOnHost || fault.error_class != "AllocationError") throw;
    }
    // The code could not wait for memory itself, since earlier tasks may need its thread.
    co_await make_room(run.stream(site_).device, run.work.sequence());
    co_await attempt(run);
  }

 private:
  Async attempt(Run& run) const {
    if (site_ != kOnHost) run.issue(site_, [](Stream&) {});
    std::exception_ptr error;
    Async call = run.in_python([this, &run] { call_function(run); });
    try {
      co_await call;
    } catch (const Fault&) {
      error = std::current_exception();
    }
    if (site_ != kOnHost) run.work.leave(run.stream(site_));
    if (error) std::rethrow_exception(error);
  }

  void call_function(Run& run) const {
    nb::list addresses;
    for (char* slot : HostKernels::slots_of(run, site_))
      addresses.append(reinterpret_cast<uintptr_t>(slot));
    const nb::bytes scalars(run.scalars().begin(), run.scalars().size() * sizeof(uint64_t));
    const nb::object stream = site_ == kOnHost
                                  ? nb::none()
                                  : nb::cast(StreamAccess{run.stream(site_), run.work.sequence()});
    call(function_.get(), addresses, scalars, stream);
  }

  int site_;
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
      .def("add_site",
           [](Self self, Device& device, StreamKind stream, int64_t scratch_bytes) {
             self.sites.push_back({&device, stream, scratch_bytes});
           })
      .def("add_check",
           [](Self self, const CheckHandle& handle) { self.checks.push_back(handle.check); })
      .def("play", add<PlayRecords, int, nb::list>)
      .def("synchronize", add<Synchronize>)
      .def("run_on_host", add<RunOnHost, nb::list, bool>)
      .def("call_python",
           [](Self self, int site, nb::handle function) {
             self.calls_python = true;
             add<CallPython>(self, site, function);
           })
      .def(
          "copy",
          [](Self self, int from_site, nb::handle from, int to_site, nb::handle to, int64_t bytes) {
            self.stages.push_back(
                copy_stage(from_site, Operand(from), to_site, Operand(to), bytes));
          })
      .def_rw("host_scratch_bytes", &StagedProgram::scratch_bytes)
      .def_rw("bytes_allocated", &StagedProgram::bytes_allocated)
      .def_rw("is_speculative", &StagedProgram::is_speculative);
}

}  // namespace plait::gpu
