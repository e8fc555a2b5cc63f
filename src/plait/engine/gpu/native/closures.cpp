// The native side of a closure on a GPU. It has a thread to itself, so here waits simply block.
#include "engine/gpu/native/bindings.h"
#include "engine/gpu/native/pending.h"
#include "engine/native/calls.h"
#include "engine/native/job.h"

namespace plait::gpu {
namespace {

// Submits a task that waits for the returned ticket. Any thread may redeem the ticket, and a thread
// with the GIL then calls `callback`.
std::shared_ptr<Ticket> reserve_callback(std::function<void()> callback) {
  static const auto program = std::make_shared<const Program>("callback");
  auto task = std::make_unique<Task>(Lane::reference, program, Accesses());
  const auto ticket = task->ticket = std::make_shared<Ticket>(nullptr, /*reserved=*/true);
  const auto body = [callback, forks_before = fork_count](nb::args) {
    if (fork_count == forks_before) callback();
    return nb::list();
  };
  attach_reference(*task, nb::cpp_function(body), {}, {});
  ensure_thread(Lane::reference);
  scheduler.submit(std::move(task));
  return ticket;
}

Detached redeem_after(Async wait, std::shared_ptr<Ticket> ticket) {
  co_await launcher.enter();  // so that the driver is not called with the GIL
  co_await wait;
  scheduler.redeem(*ticket, /*run=*/false);
}

// The job reads one array, whose writers have all been launched. Once they have finished, this
// calls `callback` with the array's failure or None.
void when_written(const Job& job, nb::object callback) {
  const Access& access = job.task()->accesses[0];
  const auto pending = std::make_shared<PendingUses>(*access.variable->block, access.range, false);
  // Since this task became ready, one on other rows may have moved a failed check to the variable.
  std::vector<FailurePtr> known;
  scheduler.with_ledger([&](Ledger&, Sequence) {
    if (const auto& taint = access.variable->taint)
      taint->collect(job.task()->sequence, access.range, known);
  });
  const auto tell = [=]() mutable {
    for (const FailurePtr& failure : pending->failures()) insert_by_age(known, failure);
    call(callback, known.empty() ? nb::none() : nb::cast(FailureHandle{known.front()}));
  };
  redeem_after(pending->done(), reserve_callback(tell));
}

// Each method needs the job to be running.
class ClosureTask {
 public:
  ClosureTask(nb::handle job, Device& device)
      : job_(nb::borrow(job)),
        device_task_(*nb::cast<Job&>(job).task()),
        stream_(device_task_.choose_stream(device, StreamKind::compute)) {
    nb::cast<Job&>(job).before_finishing = [this] { finish(); };
  }
  ClosureTask(const ClosureTask&) = delete;
  ~ClosureTask() { nb::cast<Job&>(job_).before_finishing = nullptr; }

  // Returns false if the closure is skipped.
  bool await_inputs() {
    for (const OutcomePtr& check :
         call_without_gil([&] { return device_task_.checks_to_await(); })) {
      wait_inside_task([&] { return check->finished.is_set(); });
    }
    return !(is_skipped_ = device_task_.inherit_failures());
  }

  StreamAccess enter() {
    call_without_gil([&] {
      const CurrentContext current(stream_.device);
      device_task_.wait_for_conflicts(stream_);
    });
    *is_open_ = true;
    return {stream_, device_task_.sequence(), [job = job_] { return nb::cast<Job&>(job).task(); },
            is_open_};
  }

  void leave() {
    if (std::exchange(*is_open_, false)) device_task_.record_uses(stream_);
  }
  void launched() { device_task_.mark_closure_launched(); }

  void wait() const {
    const StreamPosition end = device_task_.position();
    wait_inside_task([&] { return end.is_reached(); });
  }

  // Returns whether the task has a failure that the closure itself did not cause.
  bool conclude() {
    if (is_skipped_ || !stream_.device.has_failed()) return is_skipped_;
    device_task_.record_failure({}, /*half_written=*/device_task_.position().stream != nullptr);
    return true;
  }

 private:
  // An interrupt can end the job at any point.
  void finish() {
    if (stream_.device.is_inherited()) return;
    leave();
    device_task_.publish_outcome(nullptr);
  }

  nb::object job_;
  DeviceTask device_task_;
  Stream& stream_;
  bool is_skipped_ = false;
  const std::shared_ptr<bool> is_open_ = std::make_shared<bool>(false);
};

}  // namespace

void bind_closures(nb::module_& module) {
  module.def("when_written", when_written);
  nb::class_<ClosureTask>(module, "ClosureTask")
      .def(nb::init<nb::handle, Device&>())
      .def("await_inputs", &ClosureTask::await_inputs)
      .def("enter", &ClosureTask::enter)
      .def("leave", &ClosureTask::leave)
      .def("launched", &ClosureTask::launched)
      .def("wait", &ClosureTask::wait)
      .def("conclude", &ClosureTask::conclude);
}

}  // namespace plait::gpu
