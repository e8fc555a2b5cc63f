// The queue of requests for device memory. Operators get their memory in the order of their calls,
// so an operator never runs out of memory because a later one was launched first.
//
// A request is served when its operator, or a later one, is about to be launched. If the device is
// full, the queue stops until all earlier GPU tasks have finished. They can finish, because they
// already have all their memory. The device then holds only what it would hold in sync mode.
#pragma once

#include <optional>

#include "engine/gpu/native/device.h"

namespace plait::gpu {

// The memory that one operator needs. Guarded by `memory_mutex`.
struct AllocationRequest {
  struct Buffer {
    Device* device;
    int64_t bytes;
    std::atomic<Block*>* block;  // another task may allocate it before this request is served
  };

  Sequence sequence = 0;
  SmallVector<Buffer, 2> buffers;

  std::optional<Fault> fault;

 private:
  friend class AllocationQueue;
  bool is_served = false;
  const Stream* stream = nullptr;
  std::coroutine_handle<> waiting;
  AllocationRequest* next = nullptr;
};

class AllocationQueue {
 public:
  // Call with the GIL, just before submitting the task.
  void push(AllocationRequest& request);

  // Awaits the request's blocks, which will be written on `stream`. A skipped task passes a null
  // stream, and leaves the queue without allocating.
  auto wait_for_memory(AllocationRequest& request, const Stream* stream) {
    return suspend([this, &request, stream](std::coroutine_handle<> coroutine) {
      return must_wait(request, stream, coroutine);
    });
  }

  // Serves `whole`, which is not queued, in place of the consecutive requests of a fused pass. If
  // there is no room at once, it changes none of them and returns false. It cannot wait for room,
  // since the earlier tasks that must finish first are in the same pass.
  bool try_substitute(const AllocationRequest& whole, std::span<AllocationRequest* const> parts,
                      const Stream& stream);

  // Allocates for Python code that is running inside the task `sequence`. Returns null if the
  // device is full, and throws a Fault if it has failed.
  Block* allocate_now(Sequence sequence, int64_t bytes, const Stream& stream);

 private:
  bool must_wait(AllocationRequest& request, const Stream* stream,
                 std::coroutine_handle<> coroutine);
  void serve_through(Sequence sequence);
  const AllocationRequest::Buffer* try_allocate(AllocationRequest& request);
  void pop(AllocationRequest& request);
  Detached wait_for_room(AllocationRequest& request);

  std::mutex links_mutex_;  // taken after `memory_mutex`
  std::atomic<AllocationRequest*> first_ = nullptr;
  AllocationRequest* last_ = nullptr;

  Sequence newest_asked_ = 0;  // the newest task that has asked for its memory
  bool is_stopped_ = false;
};

inline AllocationQueue& allocation_queue = *new AllocationQueue;

// Waits until the device has finished with its free blocks, and gives those back to the driver.
Async empty_pool(Device& device);

// The same, once all the GPU tasks before `sequence` have finished.
Async make_room(Device& device, Sequence sequence);

Fault device_full_fault(const Device& device, int64_t bytes);

}  // namespace plait::gpu
