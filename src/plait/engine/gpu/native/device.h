// An open GPU: its context, streams and memory. It is never destroyed.
#pragma once

#include "engine/gpu/native/pinned.h"
#include "engine/gpu/native/pool.h"
#include "engine/native/scheduler.h"

namespace plait::gpu {

enum class StreamKind : uint8_t { compute, copy_in, copy_out };

// The pinned buffers for copies in one direction. A large copy uses several, one after another.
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
  bool has_failed() const { return has_failed_; }
  void mark_failed(Status status);
  // Marks the device as failed, and returns true, if CUDA cannot recover from `status`.
  bool fail_if_sticky(Status status);
  // The failure of a failed device. The first task to ask fails with it, and later ones are
  // skipped.
  FailurePtr failure(Task* task, bool half_written = false);

  // Whether the device was opened before a fork, by the parent. If so, the child must not use any
  // other member, not even a lock.
  bool is_inherited() const;

  // A task continues on the stream that last wrote one of its arrays, if nothing has been enqueued
  // there since. Other tasks take the streams in rotation. Needs `blocks_mutex`.
  Stream& choose_stream(StreamKind kind, std::span<const Access> accesses);
  Stream& compute(size_t number) { return streams_[number]; }
  Stream& copy_in() { return streams_[kComputeStreams]; }
  Stream& copy_out() { return streams_[kComputeStreams + 1]; }

  // Checks each stream's progress without blocking. Returns whether any has unfinished work.
  bool poll();
  void expedite();

  // Wraps another library's memory, which `external_owner` keeps alive. That library must have made
  // the `copy_in` stream wait for its own work on the memory.
  Block* borrow(Address address, Kept external_owner);

  // Throws a Fault.
  FunctionHandle load_function(const void* image, const char* name);

  const Driver& driver;
  const std::string name;
  ContextHandle context = nullptr;
  int handle = 0;

  Pool pool{*this};
  Staging uploads, downloads;
  PinnedBuffers reports{kReportBytes, 1024};  // where kernels tell the host of bad indices
  Executor copier;  // copies large uploads into their buffers, to keep the launcher free

  // Unfinished work on other libraries' memory. The same memory may be imported again as a new
  // block before that work is done. Guarded by `blocks_mutex`.
  Uses external_uses;

 private:
  Device(const Driver& driver, std::string name) : driver(driver), name(std::move(name)) {}
  void start(int ordinal);
  std::string describe(Status status) const;
  Fault fault_of(Status status, const char* call);
  std::array<PinnedBuffers*, 5> all_pinned() {
    return {&uploads.small, &uploads.large, &downloads.small, &downloads.large, &reports};
  }

  std::deque<Stream> streams_;
  size_t next_stream_ = 0;
  Address counters_ = 0;

  std::atomic<bool> has_failed_ = false;
  std::mutex fault_mutex_;
  std::string fault_;
  FailurePtr failure_;
};

// Makes a device's context current within a scope. It restores the previous context, because on a
// user's thread that is also CuPy's current device.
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

inline Fault thread_start_fault() {
  return {"DeviceError", "the system cannot start another thread"};
}

// How much a task's allocation adds to the backlog. The cap lets a few tasks be in flight however
// large they are.
inline int64_t weight_of(int64_t bytes) { return std::min(bytes, scheduler.backlog_limit() / 4); }

// Polls the busy streams briefly, or until `done`, before the caller goes to sleep. Waking a thread
// takes longer than a small kernel does. The caller must not hold the GIL.
void poll_briefly(const Condition& done);

}  // namespace plait::gpu
