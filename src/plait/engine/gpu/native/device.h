// An open GPU: its context, streams and memory. It is never destroyed.
#pragma once

#include "engine/gpu/native/pinned.h"
#include "engine/gpu/native/pool.h"
#include "engine/native/scheduler.h"

namespace plait::gpu {

enum class StreamKind : uint8_t { compute, copy_in, copy_out };

// The buffers that copies in one direction go through. A large copy takes many in turn.
struct Staging {
  PinnedBuffers& for_size(int64_t bytes) { return bytes <= small.buffer_bytes ? small : large; }

  PinnedBuffers small{16 << 10, 64}, large{1 << 20, 8};
};

class Device {
 public:
  static constexpr size_t kComputeStreams = 4;
  static constexpr int64_t kReportBytes = 1024;

  // Throws a Fault.
  static Device& open(const Driver& driver, int ordinal, std::string name);
  // Ends its threads and frees what it can. No task may be using it.
  void close();

  // Throws a Fault if `call` failed.
  void check(Status status, const char* call) {
    if (status != kSuccess) [[unlikely]] {
      throw fault_of(status, call);
    }
  }

  // After a fault, such as an illegal access, nothing on the device can be run or read.
  bool is_broken() const { return is_broken_; }
  void break_down(Status status);
  // Breaks down if `status` is one that CUDA does not recover from, and returns whether it is.
  bool breaks_with(Status status);
  // That of a broken device. The first task to ask fails with it, and the others are skipped.
  FailurePtr failure(Task* task, bool half_written = false);

  // Whether it belongs to a parent process. Nothing else may be used then, not even a lock.
  bool is_inherited() const;

  // A chain of operators stays on its stream. A fork, or work with no past, takes the next in turn.
  // Needs `blocks_mutex`.
  Stream& choose_stream(StreamKind kind, std::span<const Access> accesses);
  Stream& compute(size_t number) { return streams_[number]; }
  Stream& copy_in() { return streams_[kComputeStreams]; }
  Stream& copy_out() { return streams_[kComputeStreams + 1]; }

  // Looks at each stream's progress without blocking. Returns whether any has more to do.
  bool poll();
  void hurry();

  // A block on memory that `lender` keeps alive. That library has ordered `copy_in` after its work.
  Block* borrow(Address address, Kept lender);

  // Throws a Fault.
  FunctionHandle load_function(const void* image, const char* name);

  const Driver& driver;
  const std::string name;
  ContextHandle context = nullptr;
  int handle = 0;

  Pool pool{*this};
  Staging uploads, downloads;
  PinnedBuffers reports{kReportBytes, 1024};  // where kernels tell the host of bad indices
  Executor copier;  // it fills the buffers of large uploads, which would hold up the launcher

  // The work on borrowed memory, which may be lent again before that is done. See `blocks_mutex`.
  Uses uses_of_loans;

 private:
  Device(const Driver& driver, std::string name) : driver(driver), name(std::move(name)) {}
  void start(int ordinal);
  std::string describe(Status status) const;
  Fault fault_of(Status status, const char* call);
  std::array<PinnedBuffers*, 5> all_pinned() {
    return {&uploads.small, &uploads.large, &downloads.small, &downloads.large, &reports};
  }

  std::deque<Stream> streams_;
  size_t turn_ = 0;
  Address counters_ = 0;

  std::atomic<bool> is_broken_ = false;
  std::mutex fault_mutex_;
  std::string fault_;
  FailurePtr failure_;
};

// Makes a device's context current for a while. On a user's thread that is also CuPy's current
// device, so it must be put back.
class CurrentContext {
 public:
  explicit CurrentContext(const Device& device) : device_(device) {
    device.driver.cuCtxGetCurrent(&before_);
    if (before_ != device.context) device.driver.cuCtxSetCurrent(device.context);
  }
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext() {
    if (before_ != device_.context) device_.driver.cuCtxSetCurrent(before_);
  }

 private:
  const Device& device_;
  ContextHandle before_ = nullptr;
};

inline Fault no_thread() { return {"DeviceError", "the system cannot start another thread"}; }

// What memory that a task allocates adds to the backlog. The cap lets a few tasks be in flight
// however large they are.
inline int64_t weight_of(int64_t bytes) { return std::min(bytes, scheduler.backlog_limit() / 4); }

// For a thread that is about to sleep until `done`. It watches the busy streams for a moment, since
// being woken takes longer than small kernels do. Not with the GIL.
void poll_briefly(const Condition& done);

}  // namespace plait::gpu
