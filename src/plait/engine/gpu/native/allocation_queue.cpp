#include "engine/gpu/native/allocation_queue.h"

namespace plait::gpu {
namespace {

Block* allocate_or_null(int64_t bytes, const Stream& stream) try {
  return stream.device.pool.allocate(bytes, &stream);
} catch (const Fault&) {
  return nullptr;
}

}  // namespace

void AllocationQueue::push(AllocationRequest& request) {
  request.sequence = scheduler.next_sequence();
  const std::lock_guard held(links_mutex_);
  if (last_) {
    last_->next = &request;
  } else {
    first_.store(&request, std::memory_order_release);
  }
  last_ = &request;
}

bool AllocationQueue::must_wait(AllocationRequest& request, const Stream* stream,
                                std::coroutine_handle<> coroutine) {
  const std::lock_guard held(memory_mutex);
  request.stream = stream;
  if (!stream) request.buffers.resize(0);
  serve_through(request.sequence);
  if (!request.is_served) request.waiting = coroutine;
  return !request.is_served;
}

bool AllocationQueue::try_substitute(const AllocationRequest& whole,
                                     std::span<AllocationRequest* const> parts,
                                     const Stream& stream) {
  if (parts.empty()) return true;
  const std::lock_guard held(memory_mutex);
  if (const Sequence first = parts.front()->sequence; first > 0) serve_through(first - 1);
  const auto has_failed = [](const AllocationRequest* part) { return part->fault.has_value(); };
  if (is_stopped_ || std::ranges::any_of(parts, has_failed)) return false;

  std::map<std::atomic<Block*>*, Block*> taken;
  for (const AllocationRequest::Buffer& buffer : whole.buffers) {
    if (*buffer.block || taken.contains(buffer.block)) continue;
    Block* const block = allocate_or_null(buffer.bytes, stream);
    if (!block) {
      for (const auto& [owner, unused] : taken) release(*unused);
      return false;
    }
    taken[buffer.block] = block;
  }
  for (const auto& [owner, block] : taken) owner->store(block, std::memory_order_release);
  for (AllocationRequest* part : parts) part->buffers.resize(0);
  serve_through(parts.back()->sequence);
  return true;
}

Block* AllocationQueue::allocate_now(Sequence sequence, int64_t bytes, const Stream& stream) {
  const std::lock_guard held(memory_mutex);
  serve_through(sequence);
  if (is_stopped_ && first_.load()->sequence < sequence) return nullptr;
  return stream.device.pool.allocate(bytes, &stream);
}

void AllocationQueue::serve_through(Sequence sequence) {
  newest_asked_ = std::max(newest_asked_, sequence);
  for (AllocationRequest* request;
       !is_stopped_ && (request = first_) && request->sequence <= newest_asked_;) {
    if ((is_stopped_ = try_allocate(*request))) {
      wait_for_room(*request);
    } else {
      pop(*request);
    }
  }
}

// Returns the first buffer for which there is no room, or null.
const AllocationRequest::Buffer* AllocationQueue::try_allocate(AllocationRequest& request) try {
  for (const AllocationRequest::Buffer& buffer : request.buffers) {
    if (*buffer.block) continue;
    Block* const block = buffer.device->pool.allocate(buffer.bytes, request.stream);
    if (!block) return &buffer;
    buffer.block->store(block, std::memory_order_release);
  }
  return nullptr;
} catch (Fault& fault) {
  request.fault = std::move(fault);
  return nullptr;
}

void AllocationQueue::pop(AllocationRequest& request) {
  {
    const std::lock_guard held(links_mutex_);
    first_.store(request.next, std::memory_order_release);
    if (!request.next) last_ = nullptr;
  }
  request.is_served = true;
  if (request.waiting) launcher.post(request.waiting);
}

Detached AllocationQueue::wait_for_room(AllocationRequest& request) {
  const auto buffers = request.buffers;
  co_await launcher.enter();  // our caller holds `memory_mutex`
  for (const AllocationRequest::Buffer& buffer : buffers)
    co_await make_room(*buffer.device, request.sequence);

  const std::lock_guard held(memory_mutex);
  if (const AllocationRequest::Buffer* buffer = try_allocate(request))
    request.fault = device_full_fault(*buffer->device, buffer->bytes);
  pop(request);
  is_stopped_ = false;
  serve_through(newest_asked_);
}

Async make_room(Device& device, Sequence sequence) {
  co_await suspend([sequence](std::coroutine_handle<> coroutine) {
    scheduler.resume_when(scheduler.gpu_uses_finished(sequence), coroutine);
  });
  co_await empty_pool(device);
}

Async empty_pool(Device& device) {
  const auto last_uses = [&] {
    const std::lock_guard held(memory_mutex);
    return device.pool.last_uses();
  }();
  co_await all_reached(last_uses);
  const std::lock_guard held(memory_mutex);
  device.pool.free_unused();
}

Fault device_full_fault(const Device& device, int64_t bytes) {
  Fault fault = out_of_memory(bytes);
  fault.message = "on " + device.name + ": " + fault.message;
  return fault;
}

}  // namespace plait::gpu
