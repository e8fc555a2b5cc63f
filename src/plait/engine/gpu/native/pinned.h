// A fixed number of equal buffers in page-locked host memory, which a GPU can reach.
#pragma once

#include <memory>

#include "engine/gpu/native/coroutines.h"

namespace plait::gpu {

class Device;

class PinnedBuffers {
 public:
  struct Release {
    void operator()(char* buffer) const { owner->release(buffer); }
    PinnedBuffers* owner;
  };
  // Keep a buffer until the device has finished with it.
  using Buffer = std::unique_ptr<char, Release>;

  PinnedBuffers(int64_t buffer_bytes, int count) : buffer_bytes(buffer_bytes), count_(count) {}

  // The device's context must be current.
  void allocate(Device& device);
  void free(Device& device);

  // Waits, first come first served, if all the buffers are in use.
  Async acquire(Buffer& buffer);

  const int64_t buffer_bytes;

 private:
  struct Waiter {
    std::coroutine_handle<> coroutine;
    char** buffer;
  };

  void release(char* buffer);

  const int count_;
  void* memory_ = nullptr;
  std::mutex mutex_;
  std::vector<char*> free_;
  std::deque<Waiter> waiters_;
};

}  // namespace plait::gpu
