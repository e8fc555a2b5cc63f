#include "engine/gpu/native/pinned.h"

#include "engine/gpu/native/device.h"

namespace plait::gpu {

void PinnedBuffers::allocate(Device& device) {
  device.check(device.driver.cuMemHostAlloc(&memory_, buffer_bytes * count_,
                                            kPortableMemory | kMappedMemory),
               "cuMemHostAlloc");
  for (int i = 0; i < count_; ++i) free_.push_back(static_cast<char*>(memory_) + i * buffer_bytes);
}

void PinnedBuffers::free(Device& device) {
  if (memory_) device.driver.cuMemFreeHost(std::exchange(memory_, nullptr));
}

Async PinnedBuffers::acquire(Buffer& buffer) {
  char* taken = nullptr;
  co_await suspend([this, &taken](std::coroutine_handle<> coroutine) {
    const std::lock_guard held(mutex_);
    if (free_.empty()) {
      waiters_.push_back({coroutine, &taken});
      return true;
    }
    taken = free_.back();
    free_.pop_back();
    return false;
  });
  buffer = Buffer(taken, Release{this});
}

void PinnedBuffers::release(char* buffer) {
  const std::lock_guard held(mutex_);
  if (waiters_.empty()) return free_.push_back(buffer);
  *waiters_.front().buffer = buffer;
  launcher.post(waiters_.front().coroutine);
  waiters_.pop_front();
}

}  // namespace plait::gpu
