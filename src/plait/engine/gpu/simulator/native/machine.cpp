#include "engine/gpu/simulator/native/machine.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace plait::gpu::simulator {
namespace {

constexpr int kMaxStepsInAPoll = 4;

std::string describe_race(const Allocation& allocation, const std::string& later,
                          const History::Conflict& conflict) {
  return "race on byte " + std::to_string(conflict.address - allocation.address) + " of " +
         allocation.name + ": nothing orders " + later + " and " + conflict.earlier.describe();
}

}  // namespace

Machine& machine() {
  static Machine* const instance = new Machine;
  return *instance;
}

Device& Machine::add_device(std::string name) {
  devices.push_back({.name = std::move(name), .ordinal = static_cast<int>(devices.size())});
  Device& device = devices.back();
  device.default_stream = &add_stream(device, true);
  return device;
}

Stream& Machine::add_stream(Device& device, bool is_blocking) {
  streams.push_back({.device = &device, .index = streams.size(), .is_blocking = is_blocking});
  return streams.back();
}

Clock& Machine::position(Stream& stream) {
  const Stream* const default_stream = stream.device->default_stream;
  if (&stream == default_stream) {
    for (const Stream& other : streams) {
      if (other.device == stream.device && other.is_blocking) stream.clock.merge(other.clock);
    }
  } else if (stream.is_blocking) {
    stream.clock.merge(default_stream->clock);
  }
  stream.clock.merge(host_clock_);
  return stream.clock;
}

void Machine::push(Stream& stream, std::string name, HostFunction work, bool is_copy) {
  Clock after = position(stream);
  const uint64_t tick = stream.clock.advance(stream.index);
  auto origin = std::make_shared<const Origin>(
      Origin{std::move(name), stream.device->ordinal, stream.index, tick, next_serial_++});
  stream.queue.push_back({std::move(origin), std::move(after), std::move(work), is_copy});
}

// Nothing more runs on a device that has faulted, so nothing waits for it.
bool Machine::is_reached(const Clock& clock) const {
  for (size_t i = 0; i < clock.size(); ++i) {
    if (streams[i].finished < clock[i] && streams[i].device->fault.empty()) return false;
  }
  return true;
}

bool Machine::is_ordered(const Origin& earlier, const Clock& clock) const {
  return clock[earlier.stream] >= earlier.tick || !devices[earlier.device].fault.empty();
}

void Machine::run_until(Lock& lock, Clock clock, const Device& device) {
  while (device.fault.empty() && !is_reached(clock)) {
    if (can_run()) {
      run_next(lock);
    } else {
      changed_.wait(lock);
    }
  }
}

bool Machine::poll(Lock& lock, Clock clock) {
  if (is_reached(clock)) return true;
  int steps = random() % 4 == 0 ? 1 + random() % kMaxStepsInAPoll : 0;
  while (steps-- > 0 && can_run() && !is_reached(clock)) run_next(lock);
  return is_reached(clock);
}

// The oldest unfinished operation waits only for older ones, so some stream is always ready.
Stream& Machine::choose() {
  std::vector<Stream*> ready;
  for (Stream& stream : streams) {
    if (!stream.queue.empty() && is_reached(stream.queue.front().after)) ready.push_back(&stream);
  }
  if (random() % 2) return *ready[random() % ready.size()];
  return **std::max_element(ready.begin(), ready.end(), [](const Stream* a, const Stream* b) {
    return a->queue.front().origin->serial < b->queue.front().origin->serial;
  });
}

void Machine::run_next(Lock& lock) {
  Stream& stream = choose();
  Operation operation = std::move(stream.queue.front());
  stream.queue.pop_front();
  runner_ = std::this_thread::get_id();
  running_serial_ = operation.origin->serial;

  lock.unlock();
  std::vector<Touch> touches;
  std::string finding;
  try {
    touches = operation.work();
  } catch (const std::exception& error) {
    finding = operation.origin->name + " failed: " + error.what();
  }
  operation.work = nullptr;
  lock.lock();

  for (const Touch& touch : touches) {
    if (finding.empty() && touch.bytes > 0) finding = check(operation, touch);
  }
  if (!finding.empty()) fault(lock, *stream.device, finding);
  ++stream.finished;
  runner_ = {};
  changed_.notify_all();
}

// Records the access, or says what is wrong with it.
std::string Machine::check(const Operation& operation, const Touch& touch) {
  const Origin& origin = *operation.origin;
  const auto access = [&] { return Access{operation.origin, touch.writes}.describe(); };
  Allocation* const allocation = memory.find(touch.address);
  if (!allocation) {
    if (memory.is_foreign(touch.address, touch.bytes)) return {};
    std::ostringstream text;
    text << "out of range: " << access() << " is at 0x" << std::hex << touch.address
         << ", which is in no allocation";
    return text.str();
  }
  if (allocation->is_freed) return "use after free of " + allocation->name + ": " + access();
  if (touch.bytes > allocation->address + allocation->bytes - touch.address) {
    return "out of range: " + access() + " goes past the end of " + allocation->name;
  }
  if (!operation.is_copy && allocation->device != kPinned && allocation->device != origin.device) {
    return "wrong device: " + access() + " on " + devices[origin.device].name + " is to " +
           allocation->name;
  }
  const auto conflict = allocation->history.find_conflict(touch, [&](const Origin& earlier) {
    return earlier.stream == origin.stream || is_ordered(earlier, operation.after);
  });
  if (conflict) return describe_race(*allocation, access(), *conflict);
  allocation->history.add(touch, operation.origin);
  return {};
}

// Work that has not run yet is reported when it does, as a use after free.
void Machine::free(Lock& lock, Allocation& allocation) {
  const auto conflict = allocation.history.find_conflict(
      {allocation.address, allocation.bytes, true},
      [&](const Origin& earlier) { return is_ordered(earlier, host_clock_); });
  const std::string finding = conflict ? describe_race(allocation, "freeing it", *conflict) : "";

  uint64_t oldest = runner_ == std::thread::id() ? next_serial_ : running_serial_;
  for (const Stream& stream : streams) {
    if (!stream.queue.empty()) oldest = std::min(oldest, stream.queue.front().origin->serial);
  }
  memory.free(allocation, oldest, next_serial_);
  if (conflict) fault(lock, devices[conflict->earlier.origin->device], finding);
}

void Machine::fault(Lock& lock, Device& device, const std::string& message) {
  if (!device.fault.empty()) return;
  device.fault = message;
  std::vector<std::deque<Operation>> dropped;
  for (Stream& stream : streams) {
    if (stream.device == &device) dropped.push_back(std::exchange(stream.queue, {}));
  }
  changed_.notify_all();
  lock.unlock();
  dropped.clear();
  lock.lock();
}

void Machine::stall(Lock& lock) {
  ++stalls_;
  changed_.wait(lock, [&] { return runner_ == std::thread::id(); });
}

void Machine::resume() {
  if (stalls_ == 0) throw std::invalid_argument("resume: the simulator is not stalled");
  --stalls_;
  changed_.notify_all();
}

}  // namespace plait::gpu::simulator
