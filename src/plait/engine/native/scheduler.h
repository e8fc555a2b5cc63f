// The scheduler: which task may run, and on which thread. It runs no Python code.
//
// A task is *waiting* for its variables, then *offered* on its lane (or *reserved* for its
// submitter), then *running*, and is deleted when it *retires*. A skipped task retires at once.
// A GPU task may leave its variables sooner, when it is *launched*: streams keep the order from
// then. In a forked child, the parent's tasks are *dormant*: no lane gets one until it is needed.
// An element-wise task may also be *held* for a moment, to be fused with those that follow it.
//
//   I1  Accesses that meet, at least one of them writing, run in submission order.
//   I2  A task joins all its variables in one step, so the oldest unfinished task waits for none.
//   I3  Each task retires exactly once, and marks its outputs before it leaves their queues.
//   I4  No thread sleeps while there is work that it should take, or after its wait is over:
//       whoever changes any state calls `settle` before letting go of the lock.
//   I5  A variable is destroyed only when no handle, view or task refers to it.
//   I6  Only the GIL's holder submits.
//
// One lock guards all of it. It is taken after the GIL, and its holder never waits for the GIL. The
// locks of the graveyard, the GPU launcher and the pool are taken after it. The pool's is last,
// since a failed `new` takes it. Waking workers and freeing what has retired wait until the lock is
// free again: see `Chores`.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "engine/native/ready_queue.h"
#include "engine/native/spinning.h"
#include "engine/native/task.h"

namespace plait {

using Clock = std::chrono::steady_clock;

// What a thread waits for. Any thread may evaluate it, under the scheduler's lock.
struct Condition {
  template <std::predicate Test>
  Condition(Test test, std::shared_ptr<Ticket> awaited = {})
      : test(std::move(test)), awaited(std::move(awaited)) {}

  bool operator()() const { return test(); }

  std::function<bool()> test;
  std::shared_ptr<Ticket> awaited;  // the task whose result is wanted, if there is one
};

struct Counters {
  int64_t on_workers = 0, on_waiters = 0, references = 0, on_gpus = 0, closures = 0, skipped = 0,
          failed = 0, fused = 0;
  int64_t pending = 0, backlog_bytes = 0, waiting_threads = 0;
  int64_t dormant = 0;            // of the pending tasks
  int64_t bytes_to_allocate = 0;  // the sum over the unfinished tasks
};

class Scheduler {
 public:
  void configure(int threads, int64_t backlog_limit);

  // ---- scheduler.cpp: tasks in and out

  // Returns a GPU operator that is ready at once. It is running, and its submitter must launch it.
  Task* submit(std::unique_ptr<Task> task);
  Sequence next_sequence() const { return next_sequence_; }  // for the GIL's holder (I6)

  // For a running task that is no kernel. `fail` gives the failure, and `finish` retires it.
  FailurePtr fail(Task& task, Fault fault, bool half_written, Kept replica = {},
                  Kept original = {});
  void finish(Task& task);
  void skip(Task& task, std::span<const FailurePtr> failures);
  void launched(Task& task);
  void add_weight(Task& task, int64_t bytes);

  // Ends a reservation. Returns the task, now running, if it is ready and `run` is true.
  Task* redeem(Ticket& ticket, bool run);
  // Offers a running task again: to go on in another lane, or after its thread was interrupted.
  void give_back(Task& task, Lane lane);

  // For a running operator whose allocation has failed for the first time (M2).
  void retry_when_oldest(Task& task);

  // For the GIL's holder, when it has taken a variable's last handle or view, or added a view.
  void release(Variable& variable);
  void add_view(Variable& variable);

  bool is_backlog_full() const { return backlog_.load(std::memory_order_relaxed) > backlog_limit_; }
  int64_t backlog_limit() const { return backlog_limit_; }
  Counters counters();

  struct Unfinished {
    Sequence sequence;
    std::string name;
    Lane lane;
    Task::State state;
    bool is_launched;
    CallSite site;
    std::vector<Sequence> in_its_way;
  };
  // The submission number and lane of the oldest task that is not dormant.
  std::optional<std::pair<Sequence, Lane>> oldest_awake();
  // The oldest `limit` tasks. For the GIL's holder.
  std::vector<Unfinished> unfinished(size_t limit);

  // Runs `action(ledger, next submission number)` under the lock.
  template <class Action>
  auto with_ledger(Action action) {
    const Lock held = lock();
    return action(ledger_, next_sequence_);
  }

  // ---- waiters.cpp: threads that wait, and the Python lanes

  // Blocks, without the GIL, until `done` or the deadline. If `help` is set, it runs kernels
  // meanwhile, and returns early when there is a reference to run. The awaited task goes first.
  bool wait(const Condition& done, Clock::time_point deadline, bool help);

  // Has the GPU launcher resume a coroutine once `done` holds.
  void resume_when(Condition done, std::coroutine_handle<> coroutine);

  // For whoever has changed something outside the scheduler that a condition may depend on.
  void recheck_conditions();

  // Conditions for `wait`, about the tasks submitted so far.
  Condition all_finished(Sequence horizon);
  Condition awake_tasks_finished();
  Condition uses_finished(const Variable& variable, Range range, bool readers_too);
  Condition gpu_uses_finished(Sequence horizon);
  Condition backlog_eased(const Accesses* or_could_start);
  Condition closure_threads_idle();

  // Blocks, without the GIL, until the lane has work.
  void await_work(Lane lane);
  bool has_work(Lane lane);
  // The next task, now running, if any. A closure's thread then owes a call to `closure_returned`.
  Task* take(Lane lane, bool as_waiter = false);
  void closure_returned();

  // ---- fusing.cpp: holding tasks, and forming passes of them

  // Whether this call would join held tasks that can all start at once, and only their temporaries
  // fill the backlog. Those will then never be allocated, so the call need not be slowed.
  bool extends_ready_pass(const Program& program, const Accesses& accesses);
  void hold_while_planning();

  // Releases the held tasks, unless `next` can follow them. Returns the GPU operators that are then
  // ready. They are running, and the caller must launch them.
  std::vector<Task*> release_to_caller(const Task* next);
  // For the leader of a pass on a GPU that it cannot launch. Each task then runs by itself.
  void disband(Task& leader);

  // ---- process.cpp: fork and exit

  void pause();
  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child();
  // In a child, fails the parent's closures and GPU tasks, and makes the other tasks dormant.
  // Returns each closure's job and failure.
  std::vector<std::pair<Kept, FailurePtr>> inherit_tasks();
  bool has_tasks_on(Lane lane);
  void wake_all_dormant();

 private:
  // Slow work that the lock's holder puts off until it has let go. There is none while the lock is
  // free, and no other thread can tell whether it has been done, except by being woken.
  struct Chores {
    struct Header {
      Header* next;
    };

    int wake_ups = 0;           // of workers
    Task* retired = nullptr;    // to delete, linked by `older`
    Header* headers = nullptr;  // of dismantled variables, to free

    explicit operator bool() const { return wake_ups > 0 || retired || headers; }
  };

  class Lock {
   public:
    Lock(Scheduler& owner, std::unique_lock<std::mutex> held)
        : owner_(owner), held_(std::move(held)) {}
    ~Lock() {
      if (held_) unlock();
    }

    void unlock();
    void relock() { held_ = lock_spinning(owner_.mutex_); }
    // For a condition variable, which lets go of the lock by itself. So the chores are done first.
    std::unique_lock<std::mutex>& for_sleep();

   private:
    Scheduler& owner_;
    std::unique_lock<std::mutex> held_;
  };

  struct Piece;

  struct Waiter {
    const Condition* done;
    bool helps = false;
    std::condition_variable wake;
    std::atomic<bool> woken = false;
  };

  struct PythonLane {
    TasksByUrgency offered;
    std::condition_variable wake;
    bool summoned = false;  // a thread is on its way, and will summon the next if need be
  };

  Lock lock();
  void carry_out(Chores chores);
  void settle();

  bool admit(Task& task, bool by_submitter = false);
  void offer(Task& task);
  void enqueue(Task& task);
  void postpone(Task& task);
  void leave_variables(Task& task, Task*& successor);
  Task* retire_listed();
  Task* retire(Task& task);
  void add_to_backlog(int64_t bytes);

  // ---- fusing.cpp
  bool can_follow_held(const Program& program) const;
  void hold_or_release(Task& task);
  void release_held();
  bool begin_pass(Task& leader);
  void release_deferred();
  void withdraw(Task& task);
  void clear_obstacle(Task& task);
  double gather_members(Task& leader);
  void release_members(Task& leader, bool are_computed);
  void start_gpu_passes();
  std::vector<Task*> form_gpu_passes();

  // ---- process.cpp
  void wake_dormant(std::vector<Task*> needed);
  void wake(Task& task);
  void wake_every_task();

  // ---- workers.cpp: kernel threads
  bool can_work() const { return open_pieces_ > 0 && busy_ < threads_ && pauses_ == 0; }
  Task* task_for_waiter(Task* awaited, bool help);
  Task* work_on(Task& task, Lock& held, bool as_worker);
  void take_piece(Task& task, Piece& piece, bool as_worker);
  Task* finish_piece(Piece& piece);
  bool needs_timer() const { return !held_.empty() && !has_timer_ && busy_ < threads_; }
  void recruit();
  void wake_workers(int count);
  void sleep_as_worker(Lock& held);
  void spin_until(const std::atomic<bool>& flag, Lock& held);
  [[noreturn]] void serve_kernels();

  PythonLane& python_lane(Lane lane) { return python_lanes_[static_cast<size_t>(lane)]; }
  Task* next_on(Lane lane);
  Task* next_brief_reference();
  void wake_waiters();

  int threads_ = 1;
  int closure_limit_ = 1;
  int64_t backlog_limit_ = 0;

  alignas(kAlignment) std::mutex mutex_;  // on its own cache line, which spinning threads write
  alignas(kAlignment) Chores chores_;
  Sequence next_sequence_ = 0;
  Sequence first_own_ = 0;     // earlier tasks come from a parent process
  int64_t search_budget_ = 0;  // for `wake_dormant`
  Task* oldest_ = nullptr;
  Task* newest_ = nullptr;
  std::vector<Task*> retiring_;
  std::atomic<int64_t> backlog_ = 0;
  Ledger ledger_;
  Counters counters_;

  std::vector<Task*> held_;
  Clock::time_point release_time_;
  bool are_held_ready_ = false;  // they wait for no task but each other
  bool has_timer_ = false;       // a sleeping worker will wake at the release time
  Task* wide_pass_ = nullptr;
  std::vector<Task*> deferred_;         // until that has finished
  std::vector<Task*> offered_to_gpus_;  // they may be fused, and `settle` starts them

  ReadyQueue kernels_;
  int64_t open_pieces_ = 0;
  int64_t gpu_operators_ = 0;  // that have their variables, or had them, and are not finished
  int busy_ = 0;               // threads in a kernel, waiters included
  int workers_ = 0;            // started
  int searching_ = 0;          // awake or woken, and about to look for work
  int sleeping_ = 0;
  int wake_ups_ = 0;
  int pauses_ = 0;
  std::condition_variable wake_worker_;
  alignas(kAlignment) std::atomic<bool> work_in_sight_ = false;  // for a worker that spins

  alignas(kAlignment) std::vector<Waiter*> waiters_;
  std::vector<std::pair<Condition, std::coroutine_handle<>>> suspended_;
  PythonLane python_lanes_[2];
  int running_closures_ = 0;
};

inline Scheduler& scheduler = *new Scheduler;

}  // namespace plait
