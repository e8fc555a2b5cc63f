#include "engine/gpu/simulator/native/calls.h"

#include <algorithm>
#include <stdexcept>

namespace plait::gpu::simulator {
namespace {

// Handles up to this one name a default stream: null, legacy and per-thread.
constexpr uintptr_t kLastDefaultStream = 2;

#define PLAIT_NAME(name, ...) #name,
constexpr std::string_view kFunctions[] = {PLAIT_DRIVER_FUNCTIONS(PLAIT_NAME)};
#undef PLAIT_NAME

// The machine's lock guards it.
struct Ledger {
  std::map<std::string_view, size_t> counts;
  std::map<std::pair<std::string_view, size_t>, Status> injected;  // by function and count
  std::optional<Log> log;
};

Ledger& ledger() {
  static Ledger* const instance = new Ledger;
  return *instance;
}

}  // namespace

void require_alive(const Device& device) {
  require(device.fault.empty(), kIllegalAddress, device.fault.c_str());
}

Device& current_device() {
  require(current_context, kInvalidContext, "no context is current on this thread");
  require_alive(*current_context);
  return *current_context;
}

Stream& find_stream(StreamHandle handle) {
  if (reinterpret_cast<uintptr_t>(handle) <= kLastDefaultStream) {
    return *current_device().default_stream;
  }
  for (Stream& stream : machine().streams) {
    if (&stream != reinterpret_cast<Stream*>(handle)) continue;
    require_alive(*stream.device);
    return stream;
  }
  throw Refusal{kInvalidHandle, "there is no such stream"};
}

Stream& find_current_stream(StreamHandle handle) {
  Stream& stream = find_stream(handle);
  require(stream.device == &current_device(), kInvalidHandle,
          "the stream does not belong to the current context");
  return stream;
}

std::optional<Status> note_call(std::string_view function, StreamHandle stream) {
  Ledger& state = ledger();
  if (state.log) state.log->emplace_back(function, reinterpret_cast<uintptr_t>(stream));
  const auto injected = state.injected.extract({function, state.counts[function]++});
  return injected ? std::optional(injected.mapped()) : std::nullopt;
}

void cancel_failures() {
  const Lock lock(machine().mutex);
  ledger().injected.clear();
}

void fail(const std::string& function, Status status, size_t after_calls) {
  const auto name = std::find(std::begin(kFunctions), std::end(kFunctions), function);
  if (name == std::end(kFunctions)) {
    throw std::invalid_argument("the driver's table has no function " + function);
  }
  const Lock lock(machine().mutex);
  ledger().injected[{*name, ledger().counts[*name] + after_calls}] = status;
}

std::map<std::string, size_t> calls() {
  const Lock lock(machine().mutex);
  std::map<std::string, size_t> counts;
  for (const std::string_view name : kFunctions) counts.emplace(name, ledger().counts[name]);
  return counts;
}

void start_log() {
  const Lock lock(machine().mutex);
  ledger().log.emplace();
}

Log stop_log() {
  const Lock lock(machine().mutex);
  return std::exchange(ledger().log, std::nullopt).value_or(Log());
}

}  // namespace plait::gpu::simulator
