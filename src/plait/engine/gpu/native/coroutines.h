// A GPU operator is a coroutine. It runs as far as it can on the thread that starts it, and is
// resumed by another once what it awaits has happened. So no caller waits for a device.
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

// `co_await suspend(action)` calls `action(coroutine)`, which must see to it that it is resumed.
// An action that returns a bool may return false instead, to go on at once.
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

// Something that happens once. The launcher resumes those that await it, so a chain cannot recurse.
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
