#include "engine/gpu/native/executor.h"

#include "engine/native/threads.h"

namespace plait::gpu {

bool Executor::start(const char* name) {
  const std::lock_guard held(mutex_);
  if (!is_started_) is_started_ = start_thread(name, [this] { serve(); });
  return is_started_;
}

void Executor::post(std::coroutine_handle<> coroutine) {
  const std::lock_guard held(mutex_);
  posted_.push_back(coroutine);
  wake_.notify_one();
}

void Executor::serve() {
  for (;;) {
    std::unique_lock held(mutex_);
    wake_.wait(held, [this] { return !posted_.empty(); });
    const std::coroutine_handle<> next = posted_.front();
    posted_.pop_front();
    held.unlock();
    if (!next) return;
    next.resume();
  }
}

}  // namespace plait::gpu
