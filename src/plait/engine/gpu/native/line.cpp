#include "engine/gpu/native/line.h"

namespace plait::gpu {

void Line::join(Request& request) {
  request.sequence = scheduler.next_sequence();
  const std::lock_guard held(links_mutex_);
  if (last_) {
    last_->next = &request;
  } else {
    first_.store(&request, std::memory_order_release);
  }
  last_ = &request;
}

bool Line::must_wait(Request& request, const Stream* stream, std::coroutine_handle<> coroutine) {
  const std::lock_guard held(memory_mutex);
  request.stream = stream;
  if (!stream) request.needs.resize(0);
  serve_through(request.sequence);
  if (!request.is_served) request.waiting = coroutine;
  return !request.is_served;
}

Block* Line::allocate_now(Sequence sequence, int64_t bytes, const Stream& stream) {
  const std::lock_guard held(memory_mutex);
  serve_through(sequence);
  if (is_stopped_ && first_.load()->sequence < sequence) return nullptr;
  return stream.device.pool.allocate(bytes, &stream);
}

void Line::serve_through(Sequence sequence) {
  wanted_ = std::max(wanted_, sequence);
  for (Request* request; !is_stopped_ && (request = first_) && request->sequence <= wanted_;) {
    if ((is_stopped_ = fill(*request))) {
      wait_for_room(*request);
    } else {
      dismiss(*request);
    }
  }
}

// Returns the need that there is no room for, if there is one.
const Request::Need* Line::fill(Request& request) try {
  for (const Request::Need& need : request.needs) {
    if (*need.block) continue;
    Block* const block = need.device->pool.allocate(need.bytes, request.stream);
    if (!block) return &need;
    need.block->store(block, std::memory_order_release);
  }
  return nullptr;
} catch (Fault& fault) {
  request.fault = std::move(fault);
  return nullptr;
}

void Line::dismiss(Request& request) {
  {
    const std::lock_guard held(links_mutex_);
    first_.store(request.next, std::memory_order_release);
    if (!request.next) last_ = nullptr;
  }
  request.is_served = true;
  if (request.waiting) launcher.post(request.waiting);
}

Detached Line::wait_for_room(Request& request) {
  const auto needs = request.needs;
  co_await launcher.enter();  // our caller holds `memory_mutex`
  for (const Request::Need& need : needs) co_await make_room(*need.device, request.sequence);

  const std::lock_guard held(memory_mutex);
  if (const Request::Need* need = fill(request))
    request.fault = device_full(*need->device, need->bytes);
  dismiss(request);
  is_stopped_ = false;
  serve_through(wanted_);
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
  co_await all_passed(last_uses);
  const std::lock_guard held(memory_mutex);
  device.pool.free_unused();
}

Fault device_full(const Device& device, int64_t bytes) {
  Fault fault = out_of_memory(bytes);
  fault.message = "on " + device.name + ": " + fault.message;
  return fault;
}

}  // namespace plait::gpu
