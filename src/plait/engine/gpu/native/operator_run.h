// One run of a GPU operator's program, from the submission of its task until the device has
// finished its work.
#pragma once

#include "engine/gpu/native/allocation_queue.h"
#include "engine/gpu/native/device_task.h"
#include "engine/gpu/native/program.h"

namespace plait::gpu {

// Call with the GIL, just before submitting a GPU operator's task.
void prepare_run(Task& task);

// Call with the GIL, just after submitting a GPU operator's task that is ready.
void launch_on_caller(Task& task);

// Call with the GIL, before a wait or before submitting `next`. If that ends the holding of GPU
// operators, they are launched here, which is sooner than waking the launcher.
void launch_held(const Task* next = nullptr);

// Slots that only GPU commands use. They are numbered below the scalars' slot.
inline constexpr int kReportSlot = -1, kCounterSlot = -2;

// A stage runs at one of the program's locations, or on the host.
inline constexpr int kOnHost = -1;

class OperatorRun {
 public:
  explicit OperatorRun(Task& task);
  OperatorRun(const OperatorRun&) = delete;
  ~OperatorRun();

  // Each location has its own scratch slot.
  Address address(int location, int slot, int64_t offset) const;
  const Scalars& scalars() const { return task_.scalars; }
  const Accesses& accesses() const { return task_.accesses; }
  Stream& stream(int location) const { return *streams_[location]; }

  // Calls `action(stream)`, with the location's context current, to enqueue work. Returns the
  // position after that work.
  template <class Action>
  StreamPosition enqueue(int location, Action action);

  // A stage calls this before it writes memory. Only the last stage writes the outputs, and a
  // failure from then on leaves them invalid.
  void begin_writing() { is_writing_ = is_last_stage_; }

  // Waits for the work enqueued so far, and throws if it has failed.
  Async synchronize();
  void check_devices() const;

  // Calls `function` on a thread that holds the GIL. An interrupted call is made again.
  Async in_python(std::function<void()> function);
  void call_python();

  // Records its own lifetime in the trace, as time that the host spent on the task.
  class TraceSpan {
   public:
    explicit TraceSpan(OperatorRun& run)
        : timeline_(run.task_.timeline), start_(timeline_ ? instant_now() : 0) {}
    TraceSpan(const TraceSpan&) = delete;
    ~TraceSpan();

   private:
    std::shared_ptr<Timeline> timeline_;
    Instant start_;
  };

  const StagedProgram& program;
  DeviceTask device_task;

 private:
  friend void prepare_run(Task& task);

  struct Coroutine;
  static Coroutine execute(Task& task);
  Async launch();
  Async launch_pass();
  bool take_memory_of(std::span<Task* const> tasks);
  bool find_addresses();
  void release_scratch();
  void read_checks() const;

  Task& task_;
  AllocationRequest request_;
  SmallVector<Stream*, 2> streams_;
  std::atomic<Block*> scratch_[2] = {};
  char* host_scratch_ = nullptr;
  SmallVector<Address, 8> slots_;
  PinnedBuffers::Buffer reports_;
  bool needs_memory_ = false, is_skipped_ = false, is_last_stage_ = false;
  std::atomic<bool> is_writing_ = false;

  std::function<void()> python_call_;
  std::optional<Fault> python_fault_;
};

template <class Action>
StreamPosition OperatorRun::enqueue(int location, Action action) {
  const TraceSpan span(*this);
  Stream& stream = this->stream(location);
  const CurrentContext current(stream.device);
  device_task.wait_for_conflicts(stream);
  try {
    action(stream);
  } catch (const Fault&) {
    device_task.record_uses(stream);  // the work enqueued before the fault still uses the blocks
    throw;
  }
  device_task.record_uses(stream);
  return device_task.position();
}

}  // namespace plait::gpu
