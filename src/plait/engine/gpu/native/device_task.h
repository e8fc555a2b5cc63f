// The GPU side of a task, either an operator or a closure. It orders the task's work after the
// other uses of its blocks, and gives the task the same outcome as it would have on the CPU.
//
// For a bad index, a kernel writes zeros and an error report, which the host reads later. Until
// then, new arrays may be computed from the zeros. They are *unchecked*, and fail if the check
// does. Any other task waits for the checks of its inputs, and so never sees the zeros.
#pragma once

#include <optional>

#include "engine/gpu/native/device.h"

namespace plait::gpu {

class DeviceTask {
 public:
  // The scheduler must have granted the task its variables before any method is called.
  explicit DeviceTask(Task& task) : task_(task) {}

  // Also collects the unchecked inputs.
  Stream& choose_stream(Device& device, StreamKind kind);

  // Whether it is already known that the task will be skipped.
  bool must_skip() const;

  // The checks that must finish before `inherit_failures` is called. They are expedited.
  std::vector<OutcomePtr> checks_to_await() const;
  // Skips the task, and returns true, if an input has failed or a device has.
  bool inherit_failures();

  // Makes `stream` wait for the uses that conflict with this task's. Throws a Fault.
  void wait_for_conflicts(Stream& stream);
  // Records that the work enqueued on `stream` so far uses the task's blocks.
  void record_uses(Stream& stream);
  StreamPosition position() const { return position_; }
  // Makes the work that was enqueued for `other` this task's own.
  void take_over(DeviceTask& other);

  // Releases the task's variables, so that its successors can be launched. If it `has_checks`, its
  // outputs become unchecked.
  void mark_launched(bool has_checks);
  // The same for a closure. A wait for all the uses of one of its arrays still waits until the
  // closure has finished.
  void mark_closure_launched();

  // Records the task's failure, if any, once the device has reached `position` and the checks have
  // finished. A failed device or input takes precedence over `fault`, which it may have caused.
  void record_failure(std::optional<Fault> fault, bool half_written);

  // Sets the task's outcome and wakes its waiters. The caller must then have the scheduler recheck
  // its conditions.
  void publish_outcome(FailurePtr failure);

  // The task's memory other than its arrays. It must stay allocated until the last `record_uses`.
  SmallVector<Block*, 2> scratch;

  const std::vector<OutcomePtr>& unchecked_inputs() const { return unchecked_inputs_; }
  Sequence sequence() const { return task_.sequence; }
  Task& task() const { return task_; }

 private:
  template <class Action>
  void for_each_use(Action action) const;
  OutcomePtr own_outcome();
  void release_variables();

  Task& task_;
  SmallVector<Device*, 2> devices_;
  std::vector<OutcomePtr> unchecked_inputs_;
  bool has_failed_input_ = false;
  std::vector<std::shared_ptr<Kept>> external_owners_;  // kept until the device has finished
  OutcomePtr outcome_;
  StreamPosition position_{};
};

}  // namespace plait::gpu
