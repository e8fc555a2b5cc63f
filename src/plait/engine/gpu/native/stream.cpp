#include "engine/gpu/native/stream.h"

#include "engine/gpu/native/device.h"
#include "engine/native/threads.h"

namespace plait::gpu {
namespace {

// Unless someone is waiting, the host looks at a busy stream only this often.
constexpr auto kWatchInterval = std::chrono::milliseconds(1);

constexpr int kFirstEvents = 8;

}  // namespace

Stream::Stream(Device& device, std::string name, Address counters)
    : device(device), name(std::move(name)), counters(counters) {
  device.check(device.driver.cuStreamCreate(&handle, kNonBlockingStream), "cuStreamCreate");
  device.check(device.driver.cuMemsetD8Async(counters, 0, kCounterBytes, handle),
               "cuMemsetD8Async");
  for (int i = 0; i < kFirstEvents; ++i) device.check(create_event(), "cuEventCreate");
  default_stream_event_ = spare_events_.back();
  spare_events_.pop_back();
  if (!start_thread("plait-stream", [this] { watch(); })) throw no_thread();
}

void Stream::stop() {
  const std::lock_guard held(mutex_);
  is_stopped_ = true;
  wake_watcher_.notify_one();
}

Position Stream::advance() {
  const Position end{this, ++issued_};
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

// Sees to it that an event has been recorded at `tick` or later.
Status Stream::cover(uint64_t tick) {
  if (passed_ >= tick || (!recorded_.empty() && recorded_.back().tick >= tick)) return kSuccess;
  const CurrentContext current(device);
  if (spare_events_.empty() || spare_events_.front() == watched_) {
    if (const Status status = spare_events_.size() > 1 ? kSuccess : create_event()) return status;
    std::swap(spare_events_.front(), spare_events_.back());
  }
  const Recorded next{issued_, spare_events_.front()};  // S1
  if (const Status status = device.driver.cuEventRecord(next.event, handle)) return status;
  spare_events_.pop_front();
  recorded_.push_back(next);
  return kSuccess;
}

void Stream::wait_for(Position position) {
  if (position.stream == this || position.is_passed()) return;
  Stream& other = *position.stream;
  if (const std::lock_guard held(mutex_); waited_for_[&other] >= position.tick) return;

  std::unique_lock held(other.mutex_);
  const Status status = other.cover(position.tick);
  if (position.is_passed()) return;
  if (&other.device != &device && other.device.breaks_with(status)) return;  // it runs no more
  other.device.check(status, "cuEventRecord");
  const auto [tick, event] =
      *std::ranges::lower_bound(other.recorded_, position.tick, {}, &Recorded::tick);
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

// If no event can be recorded now, the watcher will record one, or learn why not.
void Stream::hurry(uint64_t tick) {
  const std::lock_guard held(mutex_);
  cover(tick);
  urgent_ = std::max(urgent_, tick);
  wake_watcher_.notify_one();
}

bool Stream::resume_at(uint64_t tick, std::coroutine_handle<> coroutine) {
  const std::lock_guard held(mutex_);
  if (passed_ >= tick) return false;
  auto after = waiting_.end();
  while (after != waiting_.begin() && std::prev(after)->first > tick) --after;
  waiting_.emplace(after, tick, coroutine);
  return true;
}

bool Stream::poll() {
  if (settled_ == issued_) return false;
  if (const std::unique_lock turn(settling_, std::try_to_lock); turn) {
    {
      const std::lock_guard held(mutex_);
      if (recorded_.empty()) cover(issued_);
    }
    settle();
  }
  return settled_ != issued_;
}

// Finds how far the device has got, and resumes the coroutines that awaited that.
void Stream::settle() {
  std::vector<std::coroutine_handle<>> due;
  std::unique_lock held(mutex_);
  uint64_t passed = passed_;
  for (const CurrentContext current(device); !recorded_.empty(); recorded_.pop_front()) {
    const EventHandle event = recorded_.front().event;
    held.unlock();
    const Status status = device.driver.cuEventQuery(event);
    held.lock();
    if (status == kNotReady && !device.is_broken()) break;
    if (status != kSuccess) device.break_down(status);
    passed = std::max(passed, recorded_.front().tick);
    spare_events_.push_back(event);
  }
  passed_ = passed = device.is_broken() ? issued_.load() : passed;  // S2
  for (; !waiting_.empty() && waiting_.front().first <= passed; waiting_.pop_front()) {
    due.push_back(waiting_.front().second);
  }
  held.unlock();

  for (const auto coroutine : due) coroutine.resume();
  if (settled_.exchange(passed) != passed) scheduler.recheck_conditions();
}

// A thread waits for the events, since CUDA's own callbacks never come after a fault.
void Stream::watch() {
  const CurrentContext current(device);
  for (;;) {
    std::unique_lock held(mutex_);
    const auto rest = [&] {
      wake_watcher_.wait_for(held, kWatchInterval, [this] { return urgent_ > passed_; });
    };
    // Waking this thread costs a caller more than a launch does, so it is slow to fall asleep.
    rest();
    if (issued_ == passed_) {
      // It says that it is idle before it looks, and `advance` counts before it asks.
      wake_watcher_.wait(held, [this] {
        is_watcher_idle_ = true;
        return issued_ > passed_ || is_stopped_;
      });
      is_watcher_idle_ = false;
      if (issued_ == passed_) return;
      rest();
    }
    Status status = recorded_.empty() ? cover(issued_) : kSuccess;
    watched_ = recorded_.empty() ? nullptr : recorded_.front().event;
    if (const EventHandle event = watched_; event && !device.is_broken()) {
      held.unlock();
      status = device.driver.cuEventSynchronize(event);
      held.lock();
    }
    watched_ = nullptr;
    held.unlock();

    if (status != kSuccess) device.break_down(status);
    const std::lock_guard turn(settling_);
    settle();
  }
}

}  // namespace plait::gpu
