// The threads that run kernels.
//
// Why no wake-up is lost (I4): a worker counts in `searching_` from when it is started, woken or
// runs dry until it has looked for work under the lock, and it sleeps only if that look found none.
// So `recruit` may rely on each searcher to see whatever has been offered by now. A sleeper
// is counted as woken under the lock, and is notified as soon as the lock is let go.
#include <forward_list>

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

// Short tasks are taken several at a time, up to the cost of a chunk in nanoseconds. Otherwise the
// threads would spend longer passing the lock to each other than running them.
constexpr double kBatchCost = 50'000;
constexpr int64_t kLargestBatch = 16;

// A task is taken alone if it has started, may lead a pass, or is awaited.
double cost_in_batch(const Task& task) {
  const bool goes_alone =
      task.has_memory || task.fusion || task.may_lead() || task.priority == kAwaitedPriority;
  return goes_alone ? std::numeric_limits<double>::infinity() : task.program->cost;
}

}  // namespace

// It is trivial, so that the unused places of a batch cost nothing under the lock.
struct Scheduler::Piece {
  Task* task;
  int64_t number;
  Instant start, end;  // set only if the task is traced
  Fault* fault;        // null unless it failed

  void run(int most_threads, std::forward_list<Fault>& faults) {
    if (task->timeline) start = instant_now();
    noise::maybe_stall();
    std::optional<Fault> outcome = task->run_piece(number, most_threads);
    fault = outcome ? &faults.emplace_front(std::move(*outcome)) : nullptr;
    if (task->timeline) end = instant_now();
  }
};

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
      ++chores_.wake_ups;
    } else if (workers_ < threads_ && start_thread("plait-worker", [this] { serve_kernels(); })) {
      ++workers_;
    } else {
      return;  // if no thread could start, waiters run the kernels, and a later call tries again
    }
  }
}

void Scheduler::wake_workers(int count) {
  for (; count > 0; --count) wake_worker_.notify_one();
}

// The task that a waiting thread should run a piece of, or null if it should sleep.
//
// A kernel that is awaited and ready never waits for unrelated work. It goes to the front of the
// queue, and if every thread is busy with something else, the waiter runs it as one thread more.
Task* Scheduler::task_for_waiter(Task* awaited, bool help) {
  if (!awaited) return can_work() && (help || workers_ == 0) ? kernels_.front() : nullptr;
  if (awaited->state != Task::State::offered || pauses_ > 0) return nullptr;
  if (awaited->priority != kAwaitedPriority) {
    kernels_.erase(*awaited);
    awaited->priority = kAwaitedPriority;
    kernels_.insert(*awaited);
  }
  const bool is_neglected = awaited->pieces_taken == awaited->pieces_done;
  return can_work() || is_neglected ? awaited : nullptr;
}

// Runs one piece of an offered task, letting go of the lock meanwhile. With a short task it also
// takes short ones from the front of the queue, up to this thread's share of the queue. Returns an
// offered task that is best done next, if there is one. The caller goes on working or settles.
Task* Scheduler::work_on(Task& task, Lock& held, bool as_worker) {
  if (task.may_lead() && !begin_pass(task)) return nullptr;
  const int64_t share = std::min(open_pieces_ / threads_, kLargestBatch);
  double cost = cost_in_batch(task);
  Piece pieces[kLargestBatch];
  int64_t count = 0;
  take_piece(task, pieces[count++], as_worker);
  while (count < share && cost < kBatchCost &&
         (cost += cost_in_batch(*kernels_.front())) <= kBatchCost) {
    take_piece(*kernels_.front(), pieces[count++], as_worker);
  }
  const std::span batch(pieces, count);
  ++busy_;
  settle();

  const int most_threads = threads_ + 1;  // a waiter may run it beside the workers
  held.unlock();
  host_pool.trim();
  std::forward_list<Fault> faults;
  for (Piece& piece : batch) piece.run(most_threads, faults);
  for (const Piece& piece : batch) {
    if (piece.task->pieces == 1) piece.task->prefetch_for_retiring();
  }
  held.relock();

  --busy_;
  Task* next = nullptr;
  for (Piece& piece : batch) {
    Task* const successor = finish_piece(piece);
    if (!next) next = successor;
  }
  return next;
}

void Scheduler::take_piece(Task& task, Piece& piece, bool as_worker) {
  const bool from_back = task.pieces > 1 && is_on_odd_core();
  piece.task = &task;
  piece.number =
      from_back ? task.pieces - ++task.pieces_from_back : task.pieces_taken - task.pieces_from_back;
  if (++task.pieces_taken == task.pieces) {
    task.state = Task::State::running;
    kernels_.erase(task);
  }
  task.may_fuse = false;
  task.ran_on_worker |= as_worker;
  --open_pieces_;
}

// Returns an offered task that follows from it, if there is one. Finishing other pieces leaves that
// task offered, since it starts no task and forms no pass.
Task* Scheduler::finish_piece(Piece& piece) {
  Task& task = *piece.task;
  Fault* const fault = piece.fault;
  if (task.timeline) task.timeline->add_piece(piece.start, piece.end);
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
  if (fault && !task.has_memory && !task.is_last_try) {  // it got no memory to start with
    postpone(task);
    return nullptr;
  }
  if (fault && (!task.first_fault || piece.number < task.first_fault->first)) {
    task.first_fault = std::make_unique<std::pair<int64_t, Fault>>(piece.number, std::move(*fault));
  }
  if (++task.pieces_done < task.pieces) return nullptr;

  if (task.first_fault) {
    ++counters_.failed;
    task.fail(ledger_, std::move(task.first_fault->second));
  } else {
    if (task.pieces > 1) ++task.step;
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
  held.relock();
}

// Returns as a searcher. While tasks are held, one of the sleepers keeps the time for them.
void Scheduler::sleep_as_worker(Lock& held) {
  const auto is_woken = [this] { return wake_ups_ > 0; };
  ++sleeping_;
  if (needs_timer()) {
    has_timer_ = true;
    wake_worker_.wait_until(held.for_sleep(), Clock::time_point(release_time_), is_woken);
    has_timer_ = false;
  } else {
    wake_worker_.wait(held.for_sleep(), is_woken);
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
      if (!next || streak % kLongestStreak == 0) next = kernels_.front();
      next = work_on(*next, held, /*as_worker=*/true);
    }
    ++searching_;
    settle();
    if (searching_ == 1) {  // more spinners would take cores from the caller
      spin_until(work_in_sight_, held);
    } else if (chores_ || host_pool.is_over_limit()) {
      held.unlock();
      host_pool.trim();
      held.relock();
    }
  }
}

}  // namespace plait
