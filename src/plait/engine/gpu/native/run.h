// One run of a staged program, from the submission of its task to the end of its work on the
// device.
#pragma once

#include "engine/gpu/native/line.h"
#include "engine/gpu/native/program.h"
#include "engine/gpu/native/work.h"

namespace plait::gpu {

// For the GIL's holder, just before it submits a GPU operator.
void prepare_run(Task& task);

// For the GIL's holder, with the operator that it has just submitted, if that is ready.
void launch_on_caller(Task& task);

// Slots that only a GPU's records have. They come before the scalars' slot.
inline constexpr int kReportSlot = -1, kCounterSlot = -2;

// A stage runs at one of the program's sites, or on the host.
inline constexpr int kOnHost = -1;

class Run {
 public:
  explicit Run(Task& task);
  Run(const Run&) = delete;
  ~Run();

  // The scratch slot is that of `site`.
  Address address(int site, int slot, int64_t offset) const;
  const Scalars& scalars() const { return task_.scalars; }
  const Accesses& accesses() const { return task_.accesses; }
  Stream& stream(int site) const { return *streams_[site]; }

  // Has `action` put work on the site's stream, with its context current. Returns the end of that.
  template <class Action>
  Position issue(int site, Action action);

  // For a stage that is about to write memory. Only the last one writes the outputs, and a failure
  // from then on leaves them invalid.
  void begin_writing() { is_writing_ = is_last_stage_; }

  // Waits for the work issued so far, and throws if it has failed.
  Async synchronize();
  void check_devices() const;

  // Has a thread with the GIL call `function`. If that is interrupted, it is called again.
  Async in_python(std::function<void()> function);
  void call_python();

  // For the trace: the host is working on the task for as long as this lives.
  class Busy {
   public:
    explicit Busy(Run& run)
        : timeline_(run.task_.timeline), start_(timeline_ ? instant_now() : 0) {}
    Busy(const Busy&) = delete;
    ~Busy();

   private:
    std::shared_ptr<Timeline> timeline_;
    Instant start_;
  };

  const StagedProgram& program;
  Work work;

 private:
  friend void prepare_run(Task& task);

  struct Life;
  static Life execute(Task& task);
  Async launch();
  bool find_addresses();
  void release_scratch();
  void read_checks() const;

  Task& task_;
  Request request_;
  SmallVector<Stream*, 2> streams_;
  std::atomic<Block*> scratch_[2] = {};
  char* host_scratch_ = nullptr;
  SmallVector<Address, 8> slots_;
  PinnedBuffers::Buffer reports_;
  bool is_in_line_ = false, is_skipped_ = false, is_last_stage_ = false;
  std::atomic<bool> is_writing_ = false;

  std::function<void()> python_call_;
  std::optional<Fault> python_fault_;
};

template <class Action>
Position Run::issue(int site, Action action) {
  const Busy busy(*this);
  Stream& stream = this->stream(site);
  const CurrentContext current(stream.device);
  work.enter(stream);
  try {
    action(stream);
  } catch (const Fault&) {
    work.leave(stream);  // what it did put there still uses the blocks
    throw;
  }
  work.leave(stream);
  return work.position();
}

}  // namespace plait::gpu
