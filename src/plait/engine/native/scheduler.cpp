// How tasks enter and leave the scheduler.
#include "engine/native/scheduler.h"

#include "engine/gpu/native/executor.h"

namespace plait {
namespace {

// Closures often sleep or do I/O, so more of them may run than there are cores.
constexpr int kFewestClosureThreads = 16;

}  // namespace

void Scheduler::configure(int threads, int64_t backlog_limit) {
  const Lock held = lock();
  threads_ = threads;
  closure_limit_ = std::max(kFewestClosureThreads, 2 * threads);
  backlog_limit_ = backlog_limit;
}

Scheduler::Lock Scheduler::lock() { return {*this, lock_spinning(mutex_)}; }

void Scheduler::Lock::unlock() {
  if (!owner_.chores_) return held_.unlock();
  const Chores chores = std::exchange(owner_.chores_, {});
  held_.unlock();
  owner_.carry_out(chores);
}

std::unique_lock<std::mutex>& Scheduler::Lock::for_sleep() {
  owner_.carry_out(std::exchange(owner_.chores_, {}));
  return held_;
}

void Scheduler::carry_out(Chores chores) {
  wake_workers(chores.wake_ups);
  while (chores.retired) delete std::exchange(chores.retired, chores.retired->older);
  while (chores.headers) operator delete(std::exchange(chores.headers, chores.headers->next));
}

void Scheduler::settle() {
  if (!held_.empty() || !offered_to_gpus_.empty()) start_gpu_passes();
  recruit();
  wake_waiters();
}

Task* Scheduler::submit(std::unique_ptr<Task> submitted) {
  const Lock held = lock();
  Task& task = *submitted.release();
  hold_or_release(task);
  task.sequence = next_sequence_++;
  task.older = newest_;
  (newest_ ? newest_->newer : oldest_) = &task;
  newest_ = &task;
  if (task.ticket) task.ticket->task = &task;
  ++counters_.pending;
  add_to_backlog(task.weight);
  counters_.bytes_to_allocate += task.bytes_to_allocate;

  // Failures that were raised no longer matter to an idle variable, but keep calls from inlining.
  for (const Access& access : task.accesses) {
    Variable& variable = *access.variable;
    if (!variable.is_idle() || !variable.taint) continue;
    variable.taint->add_missed_write(task.sequence, kWhole, {});
    if (variable.taint->is_empty()) variable.taint.reset();
  }

  task.join_variables();  // I2
  if (counters_.dormant > 0) [[unlikely]] {
    wake_dormant({&task});
  }
  Task* const to_launch = task.obstacles == 0 && task.gpu_run ? &task : nullptr;
  if (task.obstacles == 0 && !admit(task, /*by_submitter=*/true)) retire(task);
  settle();
  return to_launch;
}

// Places a task that has all its variables. Returns false if it has nothing to run.
bool Scheduler::admit(Task& task, bool by_submitter) {
  if (task.inherited || task.is_computed_by_leader) return false;
  task.inherit_failures(ledger_);
  if (!task.failures.empty()) {
    ++counters_.skipped;
    // A closure still has a Future to tell, and a GPU task may have more failures to learn of.
    if (task.lane != Lane::closure && !task.gpu_run) return false;
  }
  gpu_operators_ += task.is_admitted_to_gpu = task.gpu_run != nullptr;
  if (task.gpu_run && by_submitter) {
    task.state = Task::State::running;
  } else if (task.ticket && task.ticket->reserved) {
    task.state = Task::State::reserved;
  } else {
    offer(task);
  }
  return true;
}

void Scheduler::offer(Task& task) {
  if (task.lane == Lane::gpu && task.may_fuse) {
    task.state = Task::State::offered;
    return offered_to_gpus_.push_back(&task);
  }
  if (task.lane == Lane::gpu) {
    task.state = Task::State::running;
    gpu::launcher.post(task.suspended);
    return;
  }
  task.state = Task::State::offered;
  if (task.lane == Lane::kernel) {
    task.pieces = task.count_pieces();
    task.pieces_taken = task.pieces_from_back = task.pieces_done = 0;
  }
  if (!task.is_dormant) enqueue(task);
}

void Scheduler::enqueue(Task& task) {
  if (task.lane != Lane::kernel) {
    python_lane(task.lane).offered.insert(&task);
    return;
  }
  open_pieces_ += task.pieces - task.pieces_taken;
  kernels_.insert(task);
}

// The tasks that ran beside this one may have freed memory by now, so even the oldest tries again.
void Scheduler::postpone(Task& task) {
  task.is_last_try = true;
  task.state = Task::State::postponed;
  wake_every_task();  // or it would never be the oldest
  if (&task == oldest_) offer(task);
}

void Scheduler::retry_when_oldest(Task& task) {
  const Lock held = lock();
  postpone(task);
  settle();
}

// Lists in `retiring_` the tasks that are skipped because of this one, and sets `successor` to a
// kernel task that it makes ready, unless that is set already. A pass is best led by its oldest
// task, so one that may be fused is left to the queue.
void Scheduler::leave_variables(Task& leaving, Task*& successor) {
  const auto on_cleared = [&](Task& task) {
    if (--task.obstacles > 0) return;
    if (!admit(task)) {
      retiring_.push_back(&task);
    } else if (!successor && task.lane == Lane::kernel && !task.is_dormant && !task.may_lead()) {
      successor = &task;
    }
  };

  leaving.mark_outputs();  // I3
  for (Access& access : leaving.accesses) {
    if (!access.queued) continue;
    Variable& variable = *access.variable;
    const bool is_last_use = variable.first() == variable.last();
    const bool dies = is_last_use && variable.orphaned;
    if (is_last_use && std::exchange(variable.in_backlog, false)) {
      add_to_backlog(-variable.footprint());
    }
    variable.leave(access, on_cleared);
    if (dies) chores_.headers = new (variable.dismantle()) Chores::Header{chores_.headers};  // I5
  }
  leaving.accesses.resize(0);
}

// Retires a task and, without recursing, all that are skipped because of it.
// Returns a kernel task that this made ready, if there is one.
Task* Scheduler::retire(Task& task) {
  retiring_.push_back(&task);
  return retire_listed();
}

Task* Scheduler::retire_listed() {
  Task* successor = nullptr;
  while (!retiring_.empty()) {
    std::unique_ptr<Task> task(retiring_.back());
    retiring_.pop_back();
    leave_variables(*task, successor);
    (task->older ? task->older->newer : oldest_) = task->newer;
    (task->newer ? task->newer->older : newest_) = task->older;
    --counters_.pending;
    counters_.dormant -= task->is_dormant;
    gpu_operators_ -= task->is_admitted_to_gpu;
    add_to_backlog(-task->weight);
    counters_.bytes_to_allocate -= task->bytes_to_allocate;
    if (Ticket* ticket = task->ticket.get()) {
      ticket->task = nullptr;
      if (!task->failures.empty()) ticket->failure = task->failures.front();
    }
    if (Timeline* timeline = task->timeline.get()) {
      timeline->retired = instant_now();
      if (!task->failures.empty()) timeline->failure = task->failures.front();
    }
    // Whoever sees that it has retired may count on its scratch and its Python objects being gone.
    if (task->lane != Lane::kernel || !task->failures.empty()) continue;
    task->frame.reset();
    task->older = chores_.retired;
    chores_.retired = task.release();
  }
  if (oldest_ && oldest_->state == Task::State::postponed) offer(*oldest_);
  return successor;
}

FailurePtr Scheduler::fail(Task& task, Fault fault, bool half_written, Kept replica,
                           Kept original) {
  const Lock held = lock();
  ++counters_.failed;
  task.half_written = half_written;
  task.fail(ledger_, std::move(fault), std::move(replica), std::move(original));
  return task.failures.front();
}

void Scheduler::finish(Task& task) {
  const Lock held = lock();
  const bool was_skipped = !task.failures.empty() && !task.half_written;
  if (task.lane != Lane::closure) {
    ++(task.gpu_run ? counters_.on_gpus : counters_.references);
  } else if (!was_skipped) {
    ++counters_.closures;
  }
  retire(task);
  settle();
}

void Scheduler::skip(Task& task, std::span<const FailurePtr> failures) {
  const Lock held = lock();
  counters_.skipped += task.failures.empty();
  task.inherit_failures(ledger_, failures);
}

void Scheduler::launched(Task& task) {
  const Lock held = lock();
  Task* successor = nullptr;
  task.is_launched = true;
  if (task.fusion) release_members(task, /*are_computed=*/true);
  leave_variables(task, successor);
  retire_listed();
  settle();
}

void Scheduler::add_weight(Task& task, int64_t bytes) {
  const Lock held = lock();
  task.weight += bytes;
  add_to_backlog(bytes);
}

Task* Scheduler::redeem(Ticket& ticket, bool run) {
  const Lock held = lock();
  ticket.reserved = false;
  Task* task = ticket.task;
  if (!task || task->state != Task::State::reserved) return nullptr;
  if (run) {
    task->state = Task::State::running;
    return task;
  }
  offer(*task);
  settle();
  return nullptr;
}

void Scheduler::give_back(Task& task, Lane lane) {
  const Lock held = lock();
  task.lane = lane;
  offer(task);
  settle();
}

void Scheduler::release(Variable& variable) {
  if (variable.handles > 0) return;
  if (!variable.is_idle()) {
    const Lock held = lock();
    if (!variable.is_idle()) {
      variable.orphaned = variable.views == 0;
      if (!std::exchange(variable.in_backlog, true)) add_to_backlog(variable.footprint());
      return;
    }
  }
  if (variable.views > 0) return;
  variable.destroy();  // I5
  host_pool.trim();
}

void Scheduler::add_view(Variable& variable) {
  if (variable.views++ > 0 || variable.handles > 0) return;
  const Lock held = lock();
  variable.orphaned = false;
}

void Scheduler::add_to_backlog(int64_t bytes) {
  backlog_.store(backlog_.load(std::memory_order_relaxed) + capped(bytes),
                 std::memory_order_relaxed);
}

Counters Scheduler::counters() {
  const Lock held = lock();
  Counters now = counters_;
  now.backlog_bytes = backlog_;
  return now;
}

std::optional<std::pair<Sequence, Lane>> Scheduler::oldest_awake() {
  const Lock held = lock();
  for (const Task* task = oldest_; task; task = task->newer) {
    if (!task->is_dormant) return std::pair(task->sequence, task->lane);
  }
  return {};
}

std::vector<Scheduler::Unfinished> Scheduler::unfinished(size_t limit) {
  const Lock held = lock();
  std::vector<Unfinished> found;
  for (const Task* task = oldest_; task && found.size() < limit; task = task->newer) {
    found.push_back({task->sequence,
                     task->program->name,
                     task->gpu_run ? Lane::gpu : task->lane,
                     task->state,
                     task->is_launched,
                     {Kept(task->site.code.get()), task->site.instruction}});
    for (const Access& access : task->accesses) {
      if (!access.queued || task->state != Task::State::waiting) continue;
      for (const Access* other = access.earlier; other; other = other->earlier) {
        const bool meet =
            !access.claim || !other->claim || access.claim->range.meets(other->claim->range);
        if (meet && (access.writes() || other->writes())) {
          found.back().in_its_way.push_back(other->task->sequence);
        }
      }
    }
  }
  return found;
}

}  // namespace plait
