// The line for device memory. Operators get theirs in the order of their calls, so none can fail
// because a later one was launched first.
//
// An operator is served when it is about to be launched, or when a later one is. If the device is
// full, the line stops until all earlier GPU tasks have finished. Those have all their memory, so
// they can. By then the device holds only what it would hold in sync mode.
#pragma once

#include <optional>

#include "engine/gpu/native/device.h"

namespace plait::gpu {

// One operator's place in the line. Guarded by `memory_mutex`.
struct Request {
  struct Need {
    Device* device;
    int64_t bytes;
    std::atomic<Block*>* block;  // it may have been filled by the time that it is served
  };

  Sequence sequence = 0;
  SmallVector<Need, 2> needs;

  std::optional<Fault> fault;

 private:
  friend class Line;
  bool is_served = false;
  const Stream* stream = nullptr;
  std::coroutine_handle<> waiting;
  Request* next = nullptr;
};

class Line {
 public:
  // For the GIL's holder, just before it submits the task.
  void join(Request& request);

  // `co_await` it. The blocks will be written on `stream`. With none, the task is being skipped,
  // and only leaves the line.
  auto turn(Request& request, const Stream* stream) {
    return suspend([this, &request, stream](std::coroutine_handle<> coroutine) {
      return must_wait(request, stream, coroutine);
    });
  }

  // For code that allocates as it runs, within the task `sequence`. Returns null if the device is
  // full, and throws a Fault if it has failed.
  Block* allocate_now(Sequence sequence, int64_t bytes, const Stream& stream);

 private:
  bool must_wait(Request& request, const Stream* stream, std::coroutine_handle<> coroutine);
  void serve_through(Sequence sequence);
  const Request::Need* fill(Request& request);
  void dismiss(Request& request);
  Detached wait_for_room(Request& request);

  std::mutex links_mutex_;  // taken after `memory_mutex`
  std::atomic<Request*> first_ = nullptr;
  Request* last_ = nullptr;

  Sequence wanted_ = 0;  // the newest task that has asked for its turn
  bool is_stopped_ = false;
};

inline Line& memory_line = *new Line;

// Waits until the device has finished with its free blocks, and gives those back to the driver.
Async empty_pool(Device& device);

// The same, once all the GPU tasks before `sequence` have finished.
Async make_room(Device& device, Sequence sequence);

Fault device_full(const Device& device, int64_t bytes);

}  // namespace plait::gpu
