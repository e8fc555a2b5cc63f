// Python's threads in the scheduler: those that wait for results, and those that serve a lane.
#include <ranges>

#include "engine/gpu/native/executor.h"
#include "engine/native/float_mode.h"
#include "engine/native/scheduler.h"

namespace plait {
namespace {

using Tickets = std::vector<std::shared_ptr<Ticket>>;

const std::shared_ptr<Ticket>& ticket_of(Task& task) {
  if (!task.ticket) task.ticket = std::make_shared<Ticket>(Ticket{&task});
  return task.ticket;
}

Condition all_retired(Tickets tickets) {
  std::shared_ptr<Ticket> awaited = tickets.empty() ? nullptr : tickets.front();
  auto test = [tickets = std::move(tickets)]() mutable {
    while (!tickets.empty() && !tickets.back()->task) tickets.pop_back();
    return tickets.empty();
  };
  return {std::move(test), std::move(awaited)};
}

// The awaited task, if it is a kernel that has all that it needs.
Task* ready_kernel_of(const Condition& done) {
  Task* task = done.awaited ? done.awaited->task : nullptr;
  if (!task || task->lane != Lane::kernel) return nullptr;
  if (task->leader) task = task->leader;
  return task->state == Task::State::offered || task->state == Task::State::running ? task
                                                                                    : nullptr;
}

bool uses_gpu(const Task& task) {
  return task.gpu_run || task.is_launched ||
         std::ranges::any_of(task.accesses, [](const Access& access) {
           return access.queued && access.variable->is_on_gpu();
         });
}

}  // namespace

// The thread that makes a change tests the conditions, so a waiter is not woken for every task.
void Scheduler::wake_waiters() {
  const bool reference_offered = next_brief_reference() != nullptr;
  for (Waiter* waiter : waiters_) {
    if (waiter->woken || !((waiter->helps && reference_offered) || (*waiter->done)())) continue;
    waiter->woken = true;
    waiter->wake.notify_one();
  }
  std::erase_if(suspended_, [](const auto& entry) {
    const bool is_due = entry.first();
    if (is_due) gpu::launcher.post(entry.second);
    return is_due;
  });
  for (const Lane which : {Lane::reference, Lane::closure}) {
    PythonLane& lane = python_lane(which);
    const bool was_summoned = std::exchange(lane.summoned, next_on(which) != nullptr);
    if (lane.summoned && !was_summoned) lane.wake.notify_one();
  }
}

bool Scheduler::wait(const Condition& done, Clock::time_point deadline, bool help) {
  Lock held = lock();
  ++counters_.waiting_threads;
  if (!done()) release_held();
  bool is_done;
  while (!(is_done = done()) && Clock::now() < deadline) {
    Task* const awaited = help ? ready_kernel_of(done) : nullptr;
    const bool helps_others = help && !awaited;
    if (helps_others && next_brief_reference()) break;
    Task* const task = task_for_waiter(awaited, help);
    if (task && (task->is_next_piece_brief() || workers_ == 0)) {
      const DefaultFloatMode float_mode;
      work_on(*task, held, /*as_worker=*/false);
      continue;
    }
    Waiter waiter{&done, helps_others};
    waiters_.push_back(&waiter);
    settle();
    if (busy_ > 0 && busy_ < threads_) spin_until(waiter.woken, held);  // a core is spare for it
    waiter.wake.wait_until(held.for_sleep(), deadline, [&] { return waiter.woken.load(); });
    std::erase(waiters_, &waiter);
  }
  --counters_.waiting_threads;
  settle();
  held.unlock();
  host_pool.trim();
  return is_done;
}

void Scheduler::resume_when(Condition done, std::coroutine_handle<> coroutine) {
  const Lock held = lock();
  suspended_.emplace_back(std::move(done), coroutine);
  settle();
}

void Scheduler::recheck_conditions() {
  const Lock held = lock();
  settle();
}

Condition Scheduler::all_finished(Sequence horizon) {
  wake_all_dormant();
  return [this, horizon] { return !oldest_ || oldest_->sequence >= horizon; };
}

Condition Scheduler::uses_finished(const Variable& variable, Range range, bool readers_too) {
  const Lock held = lock();
  Tickets tickets;
  const std::vector<Task*> users = variable.last_users(range, readers_too);
  for (Task* task : users) tickets.push_back(ticket_of(*task));
  if (counters_.dormant > 0) wake_dormant(users);
  return all_retired(std::move(tickets));
}

Condition Scheduler::awake_tasks_finished() {
  const Lock held = lock();
  Tickets tickets;
  for (Task* task = newest_; task; task = task->older) {
    if (!task->is_dormant) tickets.push_back(ticket_of(*task));
  }
  return all_retired(std::move(tickets));
}

Condition Scheduler::gpu_uses_finished(Sequence horizon) {
  const Lock held = lock();
  Tickets tickets;
  for (Task* task = oldest_; task && task->sequence < horizon; task = task->newer) {
    if (uses_gpu(*task)) tickets.push_back(ticket_of(*task));
  }
  return all_retired(std::move(tickets));
}

// Resuming at half the limit lets a submitter queue a run of tasks for each wait. But the rest may
// be held up by a closure, so any room is enough once the kernels have run dry.
Condition Scheduler::backlog_eased(const Accesses* or_could_start) {
  return [this, or_could_start] {
    if (counters_.pending == counters_.dormant) return true;
    if (open_pieces_ > 0 || busy_ > 0 || gpu_operators_ > 0) return backlog_ <= backlog_limit_ / 2;
    const auto is_unopposed = [](const Access& access) {
      return access.variable->would_grant(access.mode);
    };
    return backlog_ <= backlog_limit_ ||
           (or_could_start && std::ranges::all_of(*or_could_start, is_unopposed));
  };
}

Condition Scheduler::closure_threads_idle() {
  return [this] { return running_closures_ == 0; };
}

// The oldest unfinished task is let past the limit, whatever its priority (P1).
Task* Scheduler::next_on(Lane lane) {
  const TasksByUrgency& offered = python_lane(lane).offered;
  if (offered.empty()) return nullptr;
  if (lane == Lane::reference || running_closures_ < closure_limit_) return *offered.begin();
  return oldest_->lane == lane && oldest_->state == Task::State::offered ? oldest_ : nullptr;
}

Task* Scheduler::next_brief_reference() {
  constexpr int kMostExamined = 8;
  for (Task* task : python_lane(Lane::reference).offered | std::views::take(kMostExamined)) {
    if (!task->is_long_reference) return task;
  }
  return nullptr;
}

void Scheduler::await_work(Lane lane) {
  Lock held = lock();
  python_lane(lane).wake.wait(held.for_sleep(), [&] { return next_on(lane) != nullptr; });
}

bool Scheduler::has_work(Lane lane) {
  const Lock held = lock();
  return next_on(lane) != nullptr;
}

Task* Scheduler::take(Lane lane, bool as_waiter) {
  const Lock held = lock();
  Task* task = as_waiter ? next_brief_reference() : next_on(lane);
  if (!task) return nullptr;
  task->state = Task::State::running;
  python_lane(lane).offered.erase(task);
  python_lane(lane).summoned = false;
  running_closures_ += lane == Lane::closure;
  if (running_closures_ >= closure_limit_) wake_every_task();  // only the oldest passes the limit
  settle();
  return task;
}

void Scheduler::closure_returned() {
  const Lock held = lock();
  --running_closures_;
  settle();
}

}  // namespace plait
