// The scheduler across fork and exit.
#include "engine/native/scheduler.h"

namespace plait {
namespace {

// How many accesses a child examines to find what it needs, before it runs all that it inherited.
constexpr int64_t kSearchBudget = 20'000'000;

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
  release_held();
  Waiter waiter{&quiet};
  waiters_.push_back(&waiter);
  while (!quiet()) {
    waiter.woken = false;
    waiter.wake.wait(held.for_sleep());
  }
  std::erase(waiters_, &waiter);
  release_deferred();  // in a child, the pass that they wait for may never be needed
  retire_listed();
}

void Scheduler::before_fork() {
  pause();
  mutex_.lock();
  graveyard.mutex().lock();  // its holder allocates, and a failed `new` takes the pool's lock
  host_pool.mutex().lock();
}

void Scheduler::after_fork_in_parent() {
  graveyard.mutex().unlock();
  host_pool.mutex().unlock();
  const Lock held(*this, {mutex_, std::adopt_lock});
  --pauses_;
  settle();
}

void Scheduler::after_fork_in_child() {
  graveyard.mutex().unlock();
  host_pool.mutex().unlock();
  const Lock held(*this, {mutex_, std::adopt_lock});
  renew(wake_worker_);
  for (PythonLane& lane : python_lanes_) {
    renew(lane.wake);
    lane.summoned = false;
  }
  waiters_.clear();
  suspended_.clear();
  offered_to_gpus_.clear();
  workers_ = searching_ = sleeping_ = wake_ups_ = pauses_ = running_closures_ = 0;
  counters_.waiting_threads = 0;
  has_timer_ = false;
  ledger_.forget_inherited(next_sequence_);
}

// A kernel task that is woken goes on from the piece where it was paused.
std::vector<std::pair<Kept, FailurePtr>> Scheduler::inherit_tasks() {
  const Lock held = lock();
  std::vector<std::pair<Kept, FailurePtr>> disowned;
  std::vector<Task*> holding_variables;
  for (PythonLane& lane : python_lanes_) lane.offered.clear();
  kernels_ = {};
  open_pieces_ = 0;
  first_own_ = next_sequence_;
  search_budget_ = kSearchBudget;
  counters_.dormant = counters_.pending;
  backlog_limit_ += backlog_;  // the child's own calls get the usual room

  for (Task* task = oldest_; task; task = task->newer) {
    task->is_dormant = true;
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
  for (Task* task : holding_variables) {
    if (task->fusion) release_members(*task, /*are_computed=*/false);
    retire(*task);
  }
  return disowned;
}

bool Scheduler::has_tasks_on(Lane lane) {
  const Lock held = lock();
  const Task* task = oldest_;
  while (task && task->lane != lane) task = task->newer;
  return task;
}

void Scheduler::wake(Task& task) {
  if (!std::exchange(task.is_dormant, false)) return;
  --counters_.dormant;
  if (task.state == Task::State::offered) enqueue(task);
}

// Wakes these tasks and all that are in their way. The caller settles, or goes on to wait.
void Scheduler::wake_dormant(std::vector<Task*> needed) {
  for (Task* task : needed) wake(*task);
  while (!needed.empty()) {
    const Task& task = *needed.back();
    needed.pop_back();
    if (task.state == Task::State::postponed) return wake_every_task();  // it runs only as oldest
    if (task.leader) wake(*task.leader);
    if (task.state != Task::State::waiting) continue;
    for (const Access& access : task.accesses) {
      if (!access.queued || (access.granted && !access.claim)) continue;
      if (access.variable->first()->task->sequence >= first_own_) continue;
      // An access that is granted waits only for claims on its own bytes.
      for (const Access* other = access.earlier; other; other = other->earlier) {
        if (--search_budget_ < 0) return wake_every_task();
        if (!access.writes() && !other->writes()) continue;
        if (access.granted && !(other->claim && other->claim->range.meets(access.claim->range))) {
          continue;
        }
        if (other->task->is_dormant) needed.push_back(other->task);
        wake(*other->task);
        if (other->writes() && !other->granted) break;  // it waits for all the earlier ones
      }
    }
  }
}

void Scheduler::wake_every_task() {
  for (Task* task = oldest_; counters_.dormant > 0; task = task->newer) wake(*task);
}

void Scheduler::wake_all_dormant() {
  const Lock held = lock();
  if (counters_.dormant == 0) return;
  wake_every_task();
  settle();
}

}  // namespace plait
