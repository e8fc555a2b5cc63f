// The native side of a closure on a GPU. It has a thread to itself, so here waits simply block.
#include "engine/gpu/native/bindings.h"
#include "engine/gpu/native/pending.h"
#include "engine/native/calls.h"
#include "engine/native/job.h"

namespace plait::gpu {
namespace {

// Returns a ticket. Once that is redeemed, by any thread, a thread with the GIL calls `callback`.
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
  co_await launcher.enter();  // to leave the GIL's holder out of the driver
  co_await wait;
  scheduler.redeem(*ticket, /*run=*/false);
}

// For a job that reads one array, whose writers have all been launched. Once they have finished,
// this calls `callback` with the array's failure or None.
void when_written(const Job& job, nb::object callback) {
  const Access& access = job.task()->accesses[0];
  const auto pending = std::make_shared<Pending>(*access.variable->block, access.range, false);
  // A task on other rows may have moved a failed check to the taint since this one was admitted.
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
class ClosureWork {
 public:
  ClosureWork(nb::handle job, Device& device)
      : job_(nb::borrow(job)),
        work_(*nb::cast<Job&>(job).task()),
        stream_(work_.choose_stream(device, StreamKind::compute)) {
    nb::cast<Job&>(job).before_finishing = [this] { finish(); };
  }
  ClosureWork(const ClosureWork&) = delete;
  ~ClosureWork() { nb::cast<Job&>(job_).before_finishing = nullptr; }

  // Returns false if the closure is skipped.
  bool await_inputs() {
    for (const OutcomePtr& check : unlocked([&] { return work_.checks_to_await(); })) {
      wait_inside_task([&] { return check->finished.is_set(); });
    }
    return !(is_skipped_ = work_.inherit_failures());
  }

  StreamAccess enter() {
    unlocked([&] {
      const CurrentContext current(stream_.device);
      work_.enter(stream_);
    });
    *is_open_ = true;
    return {stream_, work_.sequence(), [job = job_] { return nb::cast<Job&>(job).task(); },
            is_open_};
  }

  void leave() {
    if (std::exchange(*is_open_, false)) work_.leave(stream_);
  }
  void launched() { work_.launched_closure(); }

  void wait() const {
    const Position end = work_.position();
    wait_inside_task([&] { return end.is_passed(); });
  }

  void then(nb::object callback) const {
    Positions end;
    end.push_back(work_.position());
    redeem_after(all_passed(end), reserve_callback([callback] { call(callback); }));
  }

  // Returns whether the task has a failure that is not the closure's doing.
  bool conclude() {
    if (is_skipped_ || !stream_.device.is_broken()) return is_skipped_;
    work_.conclude({}, /*half_written=*/work_.position().stream != nullptr);
    return true;
  }

 private:
  // An interrupt can end the job at any point.
  void finish() {
    if (stream_.device.is_inherited()) return;
    leave();
    work_.publish(nullptr);
  }

  nb::object job_;
  Work work_;
  Stream& stream_;
  bool is_skipped_ = false;
  const std::shared_ptr<bool> is_open_ = std::make_shared<bool>(false);
};

}  // namespace

void bind_closures(nb::module_& module) {
  module.def("when_written", when_written);
  nb::class_<ClosureWork>(module, "ClosureWork")
      .def(nb::init<nb::handle, Device&>())
      .def("await_inputs", &ClosureWork::await_inputs)
      .def("enter", &ClosureWork::enter)
      .def("leave", &ClosureWork::leave)
      .def("launched", &ClosureWork::launched)
      .def("wait", &ClosureWork::wait)
      .def("then", &ClosureWork::then)
      .def("conclude", &ClosureWork::conclude);
}

}  // namespace plait::gpu
