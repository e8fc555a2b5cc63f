// A fixed number of equal buffers in page-locked host memory, which a GPU can reach.
#pragma once

#include <memory>

#include "engine/gpu/native/coroutines.h"

namespace plait::gpu {

class Device;

class PinnedBuffers {
 public:
  struct GiveBack {
    void operator()(char* buffer) const { owner->give_back(buffer); }
    PinnedBuffers* owner;
  };
  // It must be kept until the device has finished with it.
  using Buffer = std::unique_ptr<char, GiveBack>;

  PinnedBuffers(int64_t buffer_bytes, int count) : buffer_bytes(buffer_bytes), count_(count) {}

  // The device's context must be current.
  void allocate(Device& device);
  void free(Device& device);

  // Waits its turn if all are in use.
  Async take(Buffer& buffer);

  const int64_t buffer_bytes;

 private:
  struct Taker {
    std::coroutine_handle<> coroutine;
    char** buffer;
  };

  void give_back(char* buffer);

  const int count_;
  void* memory_ = nullptr;
  std::mutex mutex_;
  std::vector<char*> free_;
  std::deque<Taker> takers_;
};

}  // namespace plait::gpu
