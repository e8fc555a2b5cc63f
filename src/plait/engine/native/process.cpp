// The scheduler across fork and exit.
#include "engine/native/scheduler.h"

namespace plait {
namespace {

// In a child, the old object may be marked as held or awaited by threads that were not copied.
template <class T>
void renew(T& object) {
  new (&object) T;
}

}  // namespace

// Waits for the pieces that are running, and starts no more. Those never need the GIL.
void Scheduler::pause() {
  const Condition quiet = [this] { return busy_ == 0; };
  Lock held = lock();
  ++pauses_;
  Waiter waiter{&quiet};
  waiters_.push_back(&waiter);
  while (!quiet()) {
    waiter.woken = false;
    waiter.wake.wait(held);
  }
  std::erase(waiters_, &waiter);
}

void Scheduler::before_fork() {
  pause();
  mutex_.lock();
  host_pool.mutex().lock();
  graveyard.mutex().lock();
}

void Scheduler::after_fork_in_parent() {
  graveyard.mutex().unlock();
  host_pool.mutex().unlock();
  const Lock held(mutex_, std::adopt_lock);
  --pauses_;
  settle();
}

// Kernel tasks go on from the piece where they were paused, once a call or a wait starts workers.
void Scheduler::after_fork_in_child() {
  graveyard.mutex().unlock();
  host_pool.mutex().unlock();
  const Lock held(mutex_, std::adopt_lock);
  renew(wake_worker_);
  for (PythonLane& lane : python_lanes_) {
    renew(lane.wake);
    lane.summoned = false;
  }
  waiters_.clear();
  suspended_.clear();
  workers_ = searching_ = sleeping_ = wake_ups_ = pauses_ = running_closures_ = 0;
  counters_.waiting_threads = 0;
  ledger_.disown(next_sequence_);
}

std::vector<std::pair<Kept, FailurePtr>> Scheduler::disown_closures() {
  const Lock held = lock();
  std::vector<std::pair<Kept, FailurePtr>> disowned;
  std::vector<Task*> holding_variables;
  for (PythonLane& lane : python_lanes_) lane.offered.clear();

  for (Task* task = oldest_; task; task = task->newer) {
    if (task->ticket) task->ticket->reserved = false;
    const bool has_started = task->state != Task::State::waiting;
    if (task->lane == Lane::kernel || task->inherited) continue;
    if (task->lane == Lane::reference && !task->gpu_run) {
      if (has_started) offer(*task);  // it changes nothing until it finishes, so it can start over
      continue;
    }
    const bool is_closure = task->lane == Lane::closure;
    task->inherited = task->half_written = true;
    task->fail(ledger_, {"PlaitError", std::string("the process forked before this ") +
                                           (is_closure ? "closure" : "GPU operator") +
                                           " finished, so its results exist only in the parent; "
                                           "wait for it before forking"});
    if (is_closure) disowned.emplace_back(std::move(task->job), task->failures.front());
    if (has_started) holding_variables.push_back(task);
  }
  // This does not settle: a child that never uses the engine should start no threads.
  for (Task* task : holding_variables) retire(*task);
  return disowned;
}

}  // namespace plait
