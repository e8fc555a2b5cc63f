#include "engine/gpu/native/stream.h"

#include "engine/gpu/native/device.h"
#include "engine/native/threads.h"

namespace plait::gpu {
namespace {

// Unless a position is expedited, the watcher checks a busy stream only this often.
constexpr auto kWatchInterval = std::chrono::milliseconds(1);

constexpr int kInitialEvents = 8;

}  // namespace

Stream::Stream(Device& device, std::string name, Address counters)
    : device(device), name(std::move(name)), counters(counters) {
  device.check(device.driver.cuStreamCreate(&handle, kNonBlockingStream), "cuStreamCreate");
  device.check(device.driver.cuMemsetD8Async(counters, 0, kCounterBytes, handle),
               "cuMemsetD8Async");
  for (int i = 0; i < kInitialEvents; ++i) device.check(create_event(), "cuEventCreate");
  default_stream_event_ = spare_events_.back();
  spare_events_.pop_back();
  if (!start_thread("plait-stream", [this] { watch(); })) throw thread_start_fault();
}

void Stream::stop() {
  const std::lock_guard held(mutex_);
  is_stopped_ = true;
  wake_watcher_.notify_one();
}

StreamPosition Stream::advance() {
  const StreamPosition end{this, ++enqueued_};
  if (is_watcher_idle_ && is_watcher_idle_.exchange(false)) {
    const std::lock_guard held(mutex_);
    wake_watcher_.notify_one();
  }
  return end;
}

Status Stream::create_event() {
  EventHandle event;
  const Status status = device.driver.cuEventCreate(&event, kBlockingEvent | kUntimedEvent);
  if (status == kSuccess) spare_events_.push_back(event);
  return status;
}

// Records an event, unless one has already been recorded at `tick` or later.
Status Stream::ensure_event(uint64_t tick) {
  if (reached_ >= tick || (!recorded_.empty() && recorded_.back().tick >= tick)) return kSuccess;
  const CurrentContext current(device);
  if (spare_events_.empty() || spare_events_.front() == watched_) {
    if (const Status status = spare_events_.size() > 1 ? kSuccess : create_event()) return status;
    std::swap(spare_events_.front(), spare_events_.back());
  }
  const RecordedEvent next{enqueued_, spare_events_.front()};  // S1
  if (const Status status = device.driver.cuEventRecord(next.event, handle)) return status;
  spare_events_.pop_front();
  recorded_.push_back(next);
  return kSuccess;
}

void Stream::wait_for(StreamPosition position) {
  if (position.stream == this || position.is_reached()) return;
  Stream& other = *position.stream;
  if (const std::lock_guard held(mutex_); waited_for_[&other] >= position.tick) return;

  std::unique_lock held(other.mutex_);
  const Status status = other.ensure_event(position.tick);
  if (position.is_reached()) return;
  if (&other.device != &device && other.device.fail_if_sticky(status))
    return;  // it runs no more work
  other.device.check(status, "cuEventRecord");
  const auto [tick, event] =
      *std::ranges::lower_bound(other.recorded_, position.tick, {}, &RecordedEvent::tick);
  device.check(device.driver.cuStreamWaitEvent(handle, event, 0), "cuStreamWaitEvent");
  held.unlock();

  held = std::unique_lock(mutex_);
  waited_for_[&other] = std::max(waited_for_[&other], tick);
}

void Stream::wait_for_default_stream() {
  const CurrentContext current(device);
  const std::lock_guard held(mutex_);
  device.driver.cuEventRecord(default_stream_event_, nullptr);
  device.driver.cuStreamWaitEvent(handle, default_stream_event_, 0);
}

// If the event cannot be recorded now, the watcher tries again and handles the error.
void Stream::expedite(uint64_t tick) {
  const std::lock_guard held(mutex_);
  ensure_event(tick);
  expedited_ = std::max(expedited_, tick);
  wake_watcher_.notify_one();
}

bool Stream::resume_at(uint64_t tick, std::coroutine_handle<> coroutine) {
  const std::lock_guard held(mutex_);
  if (reached_ >= tick) return false;
  auto after = waiting_.end();
  while (after != waiting_.begin() && std::prev(after)->first > tick) --after;
  waiting_.emplace(after, tick, coroutine);
  return true;
}

bool Stream::poll() {
  if (processed_ == enqueued_) return false;
  if (const std::unique_lock processing(processing_, std::try_to_lock); processing) {
    {
      const std::lock_guard held(mutex_);
      if (recorded_.empty()) ensure_event(enqueued_);
    }
    process_events();
  }
  return processed_ != enqueued_;
}

// Queries the recorded events, and resumes the coroutines whose positions have been reached.
void Stream::process_events() {
  std::vector<std::coroutine_handle<>> due;
  std::unique_lock held(mutex_);
  uint64_t reached = reached_;
  for (const CurrentContext current(device); !recorded_.empty(); recorded_.pop_front()) {
    const EventHandle event = recorded_.front().event;
    held.unlock();
    const Status status = device.driver.cuEventQuery(event);
    held.lock();
    if (status == kNotReady && !device.has_failed()) break;
    if (status != kSuccess) device.mark_failed(status);
    reached = std::max(reached, recorded_.front().tick);
    spare_events_.push_back(event);
  }
  reached_ = reached = device.has_failed() ? enqueued_.load() : reached;  // S2
  for (; !waiting_.empty() && waiting_.front().first <= reached; waiting_.pop_front()) {
    due.push_back(waiting_.front().second);
  }
  held.unlock();

  for (const auto coroutine : due) coroutine.resume();
  if (processed_.exchange(reached) != reached) scheduler.recheck_conditions();
}

// The stream's watcher thread. CUDA's stream callbacks cannot replace it, because they never run
// after a fault.
void Stream::watch() {
  const CurrentContext current(device);
  for (;;) {
    std::unique_lock held(mutex_);
    const auto pause = [&] {
      wake_watcher_.wait_for(held, kWatchInterval, [this] { return expedited_ > reached_; });
    };
    // Waking this thread costs a caller more than a launch does, so wait a while before going idle.
    pause();
    if (enqueued_ == reached_) {
      // No wake-up is lost: this sets the flag before it reads the counter, and `advance`
      // increments the counter before it reads the flag.
      wake_watcher_.wait(held, [this] {
        is_watcher_idle_ = true;
        return enqueued_ > reached_ || is_stopped_;
      });
      is_watcher_idle_ = false;
      if (enqueued_ == reached_) return;
      pause();
    }
    Status status = recorded_.empty() ? ensure_event(enqueued_) : kSuccess;
    watched_ = recorded_.empty() ? nullptr : recorded_.front().event;
    if (const EventHandle event = watched_; event && !device.has_failed()) {
      held.unlock();
      status = device.driver.cuEventSynchronize(event);
      held.lock();
    }
    watched_ = nullptr;
    held.unlock();

    if (status != kSuccess) device.mark_failed(status);
    const std::lock_guard processing(processing_);
    process_events();
  }
}

}  // namespace plait::gpu
