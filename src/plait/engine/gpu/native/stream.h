// A CUDA stream, and how the host follows its progress.
//
// Each batch of work on a stream gets the next *tick* of a counter, so a position in the stream can
// be named without an event. An event is recorded only when another stream or the host must wait
// for a tick, and periodically while the stream is busy.
//
//   S1  An event's tick is read before the event is recorded, so it covers all the work up to that.
//   S2  Every tick is eventually reached, even after a device fault.
#pragma once

#include <map>
#include <string>

#include "engine/gpu/native/coroutines.h"
#include "engine/gpu/native/driver.h"

namespace plait::gpu {

class Device;
class Stream;

// The point in a stream after the work of one tick. With a null stream, it counts as reached.
struct StreamPosition {
  Stream* stream;
  uint64_t tick;

  // Whether the host has seen the device get there.
  bool is_reached() const;
  // Whether it is reached, and the coroutines that awaited it have also been resumed.
  bool is_processed() const;

  // Records an event now and wakes the watcher, so that the host learns as soon as it is reached.
  void expedite() const;

  // `co_await position.reached()` continues on whichever thread first sees that it is reached.
  auto reached() const;
};

class Stream {
 public:
  // Zeroed device memory that the kernels on this stream use as counters, and leave zeroed.
  static constexpr size_t kCounterBytes = 1 << 16;

  // The device's context must be current. Throws a Fault.
  Stream(Device& device, std::string name, Address counters);
  void stop();

  // Call after enqueuing work. Returns the position after that work, without blocking.
  StreamPosition advance();
  StreamPosition end() { return {this, enqueued_}; }

  // Makes later work wait for `position`, which may be on another device. Throws a Fault.
  void wait_for(StreamPosition position);

  // Makes later work wait for CUDA's default stream. The next driver call reports any error.
  void wait_for_default_stream();

  // Checks the stream's progress without blocking. Returns whether it has unfinished work.
  bool poll();

  Device& device;
  const std::string name;
  const Address counters;
  StreamHandle handle = nullptr;

  // cuBLAS gives the same bits on every run only if each stream has a handle of its own.
  std::mutex blas_mutex;
  BlasHandle blas = nullptr;

 private:
  friend struct StreamPosition;

  struct RecordedEvent {
    uint64_t tick;
    EventHandle event;
  };

  // These need `mutex_`.
  Status create_event();
  Status ensure_event(uint64_t tick);

  void expedite(uint64_t tick);
  bool resume_at(uint64_t tick, std::coroutine_handle<> coroutine);
  void process_events();
  void watch();

  std::mutex mutex_;
  std::atomic<uint64_t> enqueued_ = 0, reached_ = 0, processed_ = 0;
  std::deque<RecordedEvent> recorded_;
  std::deque<EventHandle> spare_events_;
  EventHandle default_stream_event_;
  std::deque<std::pair<uint64_t, std::coroutine_handle<>>> waiting_;  // by tick
  std::map<const Stream*, uint64_t> waited_for_;

  std::mutex processing_;  // taken before `mutex_`

  std::condition_variable wake_watcher_;
  std::atomic<bool> is_watcher_idle_ = false;
  EventHandle watched_ = nullptr;  // the watcher is waiting on it, so it must not be reused
  uint64_t expedited_ = 0;         // the latest tick that has been expedited
  bool is_stopped_ = false;
};

inline bool StreamPosition::is_reached() const { return !stream || stream->reached_ >= tick; }
inline bool StreamPosition::is_processed() const { return !stream || stream->processed_ >= tick; }

inline void StreamPosition::expedite() const {
  if (!is_reached()) stream->expedite(tick);
}

inline auto StreamPosition::reached() const {
  return suspend([position = *this](std::coroutine_handle<> coroutine) {
    return !position.is_reached() && position.stream->resume_at(position.tick, coroutine);
  });
}

}  // namespace plait::gpu
