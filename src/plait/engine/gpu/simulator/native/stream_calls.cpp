// The driver's functions for streams and events, and the other ways to wait.
#include "engine/gpu/simulator/native/entry_points.h"

namespace plait::gpu::simulator {
namespace {

struct Event {
  const Device* device;
  Clock clock;  // empty until it is recorded, so that it counts as done
};

// The machine's lock guards it.
std::map<EventHandle, std::unique_ptr<Event>>& events() {
  static auto* const instance = new std::map<EventHandle, std::unique_ptr<Event>>;
  return *instance;
}

Event& find_event(EventHandle handle) {
  const auto found = events().find(handle);
  require(found != events().end(), kInvalidHandle, "there is no such event");
  return *found->second;
}

void require_context() {
  require(current_context, kInvalidContext, "no context is current on this thread");
}

void run_until(Lock& lock, const Clock& clock, const Device& device) {
  require(!machine().is_inside_work(), kNotPermitted, "work on a stream may not wait for a stream");
  machine().run_until(lock, clock, device);
  require_alive(device);
}

// The clock is a copy, because other threads change streams and events during the wait.
void wait_for(Lock& lock, Clock clock, const Device& device) {
  run_until(lock, clock, device);
  machine().observe(clock);
}

}  // namespace

Status cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require(flags <= kNonBlockingStream, kInvalidValue, "unknown flags for a stream");
    Stream& added = machine().add_stream(current_device(), flags != kNonBlockingStream);
    *stream = reinterpret_cast<StreamHandle>(&added);
  });
}

Status cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned flags) {
  return driver_call(__func__, stream, [&](Lock&) {
    require_context();
    require(flags == 0, kInvalidValue, "the flags must be 0");
    find_stream(stream).clock.merge(find_event(event).clock);
  });
}

Status cuEventCreate(EventHandle* event, unsigned flags) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require(flags <= (kBlockingEvent | kUntimedEvent), kInvalidValue, "unknown flags for an event");
    auto added = std::make_unique<Event>(Event{&current_device(), {}});
    *event = reinterpret_cast<EventHandle>(added.get());
    events().emplace(*event, std::move(added));
  });
}

Status cuEventRecord(EventHandle event, StreamHandle stream) {
  return driver_call(__func__, stream, [&](Lock&) {
    require_context();
    Event& recorded = find_event(event);
    Stream& on = find_stream(stream);
    require(recorded.device == on.device, kInvalidHandle,
            "the event and the stream belong to different contexts");
    recorded.clock = machine().position(on);
  });
}

Status cuEventQuery(EventHandle event) {
  bool is_done = true;
  const Status status = driver_call(__func__, nullptr, [&](Lock& lock) {
    const Event asked = find_event(event);
    require_alive(*asked.device);
    is_done = machine().poll(lock, asked.clock);
    require_alive(*asked.device);
    if (is_done) machine().observe(asked.clock);
  });
  return status == kSuccess && !is_done ? kNotReady : status;
}

Status cuEventSynchronize(EventHandle event) {
  return driver_call(__func__, nullptr, [&](Lock& lock) {
    require_context();
    const Event& awaited = find_event(event);
    wait_for(lock, awaited.clock, *awaited.device);
  });
}

Status synchronize(StreamHandle stream) {
  return locked([&](Lock& lock) {
    Stream& awaited = find_stream(stream);
    wait_for(lock, machine().position(awaited), *awaited.device);
  });
}

Status synchronize_context() {
  return locked([&](Lock& lock) {
    const Device& device = current_device();
    Clock all;
    for (const Stream& stream : machine().streams) {
      if (stream.device == &device) all.merge(stream.clock);
    }
    wait_for(lock, all, device);
  });
}

Status touch(StreamHandle stream, std::vector<Touch> touches) {
  return locked([&](Lock& lock) {
    Stream& on = find_stream(stream);
    machine().push(on, "a closure", [touches = std::move(touches)] { return touches; });
    run_until(lock, on.clock, *on.device);
  });
}

}  // namespace plait::gpu::simulator
