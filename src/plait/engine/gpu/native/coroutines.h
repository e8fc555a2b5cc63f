// Coroutine types for GPU operators. An operator runs on the thread that starts it until it has to
// wait, and another thread resumes it later. So no caller blocks on a device.
#pragma once

#include <atomic>
#include <coroutine>
#include <exception>
#include <utility>
#include <vector>

#include "engine/gpu/native/executor.h"

namespace plait::gpu {

// A coroutine that starts at once, and that nothing awaits. It must catch its own exceptions.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

// A coroutine that starts when it is awaited, and passes its exception on to the awaiter.
class [[nodiscard]] Async {
 public:
  struct promise_type {
    struct ResumeAwaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().awaiter;
      }
    };

    Async get_return_object() { return Async(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeAwaiter final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> awaiter;
    std::exception_ptr error;
  };

  Async(Async&& other) noexcept : self_(std::exchange(other.self_, {})) {}
  ~Async() {
    if (self_) self_.destroy();
  }

  bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> awaiter) {
    self_.promise().awaiter = awaiter;
    return self_;
  }
  void await_resume() const {
    if (self_.promise().error) std::rethrow_exception(self_.promise().error);
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Async(Handle self) : self_(self) {}

  Handle self_;
};

// `co_await suspend(action)` calls `action(coroutine)`, which must arrange for the coroutine to be
// resumed. If the action returns false, the coroutine continues at once instead.
template <class Action>
auto suspend(Action action) {
  struct Awaiter : std::suspend_always {
    auto await_suspend(std::coroutine_handle<> coroutine) {
      const Action copy = action;  // the frame may be gone before the call returns
      return copy(coroutine);
    }
    Action action;
  };
  return Awaiter{{}, action};
}

// A one-shot flag that coroutines can await. They are resumed on the launcher thread, so a long
// chain of signals does not recurse.
class Signal {
 public:
  bool is_set() const { return is_set_; }

  void set() {
    const std::lock_guard held(mutex_);
    is_set_ = true;
    for (const auto coroutine : std::exchange(waiting_, {})) launcher.post(coroutine);
  }

  auto wait() {
    return suspend([this](std::coroutine_handle<> coroutine) {
      const std::lock_guard held(mutex_);
      if (!is_set_) waiting_.push_back(coroutine);
      return !is_set_;
    });
  }

 private:
  static inline std::mutex mutex_;
  std::vector<std::coroutine_handle<>> waiting_;
  std::atomic<bool> is_set_ = false;
};

}  // namespace plait::gpu
