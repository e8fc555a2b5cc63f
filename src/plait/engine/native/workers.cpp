// The threads that run kernels.
//
// Why no wake-up is lost (I4): a worker counts in `searching_` from when it is started, woken or
// runs dry until it has looked for work under the lock, and it sleeps only if that look found none.
// So `recruit` may rely on each searcher to see whatever has been offered by now.
#include "engine/native/noise.h"
#include "engine/native/reuse.h"
#include "engine/native/scheduler.h"
#include "engine/native/threads.h"

namespace plait {
namespace {

// About what it costs to put a thread to sleep and wake it again.
constexpr auto kSpinTime = std::chrono::microseconds(50);

// A worker follows a chain, whose data is in its cache, for this many tasks. Then it goes back to
// the front of the queue, so that an endless chain cannot starve older work.
constexpr int kLongestStreak = 32;

constexpr int kAwaitedPriority = std::numeric_limits<int>::max();

// Cores take chunks from opposite ends, so that in pass after pass over an array, each finds much
// the same part in its own cache.
bool is_on_odd_core() { return current_core() & 1; }

}  // namespace

void Scheduler::recruit() {
  if (const bool in_sight = can_work(); in_sight != work_in_sight_) {
    work_in_sight_.store(in_sight, std::memory_order_relaxed);
  }
  const int64_t wanted =
      can_work() ? std::min<int64_t>(open_pieces_, threads_ - busy_) : needs_timer();
  for (; searching_ < wanted; ++searching_) {
    if (sleeping_ > 0) {
      --sleeping_;
      ++wake_ups_;
      wake_worker_.notify_one();
    } else if (workers_ < threads_ && start_thread("plait-worker", [this] { serve_kernels(); })) {
      ++workers_;
    } else {
      return;  // if no thread could start, waiters run the kernels, and a later call tries again
    }
  }
}

// The task that a waiting thread should run a piece of, or null if it should sleep.
//
// A kernel that is awaited and ready never waits for unrelated work. It goes to the front of the
// queue, and if every thread is busy with something else, the waiter runs it as one thread more.
Task* Scheduler::task_for_waiter(Task* awaited, bool help) {
  if (!awaited) return can_work() && (help || workers_ == 0) ? *kernels_.begin() : nullptr;
  if (awaited->state != Task::State::offered || pauses_ > 0) return nullptr;
  if (awaited->priority != kAwaitedPriority) {
    auto entry = kernels_.extract(awaited);
    awaited->priority = kAwaitedPriority;
    kernels_.insert(std::move(entry));
  }
  const bool is_neglected = awaited->pieces_taken == awaited->pieces_done;
  return can_work() || is_neglected ? awaited : nullptr;
}

// Runs one piece of an offered task, letting go of the lock meanwhile. Returns an offered task that
// is best done next, if there is one. The caller goes on working or settles.
Task* Scheduler::work_on(Task& task, Lock& held, bool as_worker) {
  if (task.may_lead() && !begin_pass(task)) return nullptr;
  task.may_fuse = false;

  const bool from_back = task.pieces > 1 && is_on_odd_core();
  const int64_t piece =
      from_back ? task.pieces - ++task.pieces_from_back : task.pieces_taken - task.pieces_from_back;
  ++task.pieces_taken;
  if (task.pieces_taken == task.pieces) {
    task.state = Task::State::running;
    kernels_.erase(&task);
  }
  task.ran_on_worker |= as_worker;
  --open_pieces_;
  ++busy_;
  settle();

  const int most_threads = threads_ + 1;  // a waiter may run it beside the workers
  held.unlock();
  host_pool.trim();
  Timeline* const timeline = task.timeline.get();
  const Instant start = timeline ? instant_now() : 0;
  noise::maybe_stall();
  std::optional<Fault> fault = task.run_piece(piece, most_threads);
  const Instant end = timeline ? instant_now() : 0;
  relock(held);
  if (timeline) timeline->add_piece(start, end);

  --busy_;
  if (fault && &task == wide_pass_) {
    release_deferred();
    retire_listed();
  }
  if (fault && task.fusion) {  // F4
    undo_reuse(*task.fusion);
    release_members(task, /*are_computed=*/false);
    task.fusion.reset();
    offer(task);
    retire_listed();
    return nullptr;
  }
  if (fault && !task.progress && !task.is_last_try) {  // it got no memory to start with
    postpone(task);
    return nullptr;
  }
  if (fault && (!task.first_fault || piece < task.first_fault->first)) {
    task.first_fault = std::make_unique<std::pair<int64_t, Fault>>(piece, std::move(*fault));
  }
  if (++task.pieces_done < task.pieces) return nullptr;

  if (task.first_fault) {
    ++counters_.failed;
    task.fail(ledger_, std::move(task.first_fault->second));
  } else {
    if (task.pieces > 1) ++task.progress->step;
    if (!task.is_computed()) {
      offer(task);
      return &task;
    }
  }
  ++(task.ran_on_worker ? counters_.on_workers : counters_.on_waiters);
  if (&task == wide_pass_) release_deferred();
  if (task.fusion) release_members(task, /*are_computed=*/true);
  return retire(task);
}

// Watches for a moment without the lock, in the hope of not having to sleep.
void Scheduler::spin_until(const std::atomic<bool>& flag, Lock& held) {
  held.unlock();
  host_pool.trim();
  const auto until = Clock::now() + kSpinTime;
  while (!flag.load(std::memory_order_relaxed) && Clock::now() < until) relax_cpu();
  relock(held);
}

// Returns as a searcher. While tasks are held, one of the sleepers keeps the time for them.
void Scheduler::sleep_as_worker(Lock& held) {
  const auto is_woken = [this] { return wake_ups_ > 0; };
  ++sleeping_;
  if (needs_timer()) {
    has_timer_ = true;
    wake_worker_.wait_until(held, Clock::time_point(release_time_), is_woken);
    has_timer_ = false;
  } else {
    wake_worker_.wait(held, is_woken);
  }
  if (is_woken()) return void(--wake_ups_);
  --sleeping_;
  ++searching_;
  if (Clock::now() < release_time_) return;
  release_held();
  settle();
}

void Scheduler::serve_kernels() {
  Lock held = lock();
  for (;;) {
    --searching_;
    if (!can_work()) {
      sleep_as_worker(held);
      continue;
    }
    Task* next = nullptr;
    for (int streak = 1; can_work(); ++streak) {
      if (!next || streak % kLongestStreak == 0) next = *kernels_.begin();
      next = work_on(*next, held, /*as_worker=*/true);
    }
    ++searching_;
    settle();
    if (searching_ == 1) {  // more spinners would take cores from the caller
      spin_until(work_in_sight_, held);
    } else if (host_pool.is_over_limit()) {
      held.unlock();
      host_pool.trim();
      relock(held);
    }
  }
}

}  // namespace plait
