// One task's work on GPUs, be it an operator or a closure. It keeps that work in order with the
// other uses of its blocks, and gives the task the outcome that it would have on the CPU.
//
// A kernel answers a bad index with zeros, and reports it to the host, which reads that later. New
// arrays may be computed from the zeros meanwhile: they are *unchecked*, and fail if the check
// does. Anything else waits for the checks of its inputs, and so never sees the zeros.
#pragma once

#include <optional>

#include "engine/gpu/native/device.h"

namespace plait::gpu {

class Work {
 public:
  // For a task that has its variables.
  explicit Work(Task& task) : task_(task) {}

  // Also finds the inputs that are unchecked.
  Stream& choose_stream(Device& device, StreamKind kind);

  // Whether it is already known that the task will be skipped.
  bool is_doomed() const;

  // The outcomes that `inherit_failures` needs. The host is told to hurry with them.
  std::vector<OutcomePtr> checks_to_await() const;
  // Skips the task, and returns true, if an input has failed or a device has.
  bool inherit_failures();

  // Orders what is put on `stream` next after the uses that it conflicts with. Throws a Fault.
  void enter(Stream& stream);
  // Records that what is on `stream` by now uses the task's blocks.
  void leave(Stream& stream);
  Position position() const { return position_; }

  // Lets the task's successors be launched. If it `has_checks`, its outputs are unchecked.
  void launched(bool has_checks);
  // The same for a closure. A wait for all the uses of one of its arrays still waits for its end.
  void launched_closure();

  // Once the device has passed `position` and the checks are in, records the task's failure, if it
  // has one. A failure of a device or an input comes before `fault`, which may only be its echo.
  void conclude(std::optional<Fault> fault, bool half_written);

  // Tells those that await the task how it ended. The scheduler's conditions must be checked next.
  void publish(FailurePtr failure);

  // Memory that the task has besides its arrays. It must stay allocated until the last `leave`.
  SmallVector<Block*, 2> scratch;

  const std::vector<OutcomePtr>& unchecked_inputs() const { return unchecked_inputs_; }
  Sequence sequence() const { return task_.sequence; }
  Task& task() const { return task_; }

 private:
  template <class Action>
  void for_each_use(Action action) const;
  OutcomePtr own_outcome();
  void leave_variables();

  Task& task_;
  SmallVector<Device*, 2> devices_;
  std::vector<OutcomePtr> unchecked_inputs_;
  bool has_ruined_input_ = false;
  std::vector<std::shared_ptr<Kept>> lenders_;  // kept until the device has finished
  OutcomePtr outcome_;
  Position position_{};
};

}  // namespace plait::gpu
