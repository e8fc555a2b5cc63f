// A thread that resumes coroutines, in the order in which they were posted.
#pragma once

#include <condition_variable>
#include <coroutine>
#include <deque>
#include <mutex>

namespace plait::gpu {

class Executor {
 public:
  // Does nothing if it is running. Returns false if no thread can be started.
  bool start(const char* name);
  void stop() { post({}); }

  // Quick enough to call under the scheduler's lock.
  void post(std::coroutine_handle<> coroutine);

  // `co_await executor.enter()` moves the coroutine to the executor's thread.
  auto enter() {
    struct Hop : std::suspend_always {
      void await_suspend(std::coroutine_handle<> coroutine) { executor.post(coroutine); }
      Executor& executor;
    };
    return Hop{{}, *this};
  }

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::coroutine_handle<>> posted_;
  bool is_started_ = false;
};

// The thread that launches the operators that were not ready when they were called, for all GPUs.
inline Executor& launcher = *new Executor;

}  // namespace plait::gpu
