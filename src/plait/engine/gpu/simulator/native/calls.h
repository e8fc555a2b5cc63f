// What every call into the simulator goes through: counting, injected failures and refusals.
#pragma once

#include <string_view>

#include "engine/gpu/simulator/native/machine.h"

namespace plait::gpu::simulator {

inline constexpr Status kInvalidValue = 1, kNotInitialized = 3, kNoDevice = 100,
                        kInvalidDevice = 101, kInvalidImage = 200, kInvalidContext = 201,
                        kInvalidHandle = 400, kNotFound = 500, kIllegalAddress = 700,
                        kNotPermitted = 800;

// Thrown inside a call, to end it with a status. `reason` lives as long as the process.
struct Refusal {
  Status status;
  const char* reason;
};

inline void require(bool condition, Status status, const char* reason) {
  if (!condition) throw Refusal{status, reason};
}

// The latest refusal on this thread, for `cuGetErrorString`.
inline thread_local Refusal last_refusal;
inline thread_local Device* current_context;

// These need the machine's lock, and throw a Refusal.
void require_alive(const Device& device);
Device& current_device();
Stream& find_stream(StreamHandle handle);
Stream& find_current_stream(StreamHandle handle);

// Counts and logs a call. Returns the status to fail it with, if a test has injected one.
std::optional<Status> note_call(std::string_view function, StreamHandle stream);

// Runs `body(lock)` with the machine's lock held.
template <class Body>
Status locked(Body body) {
  Lock lock(machine().mutex);
  try {
    body(lock);
    return kSuccess;
  } catch (const Refusal& refusal) {
    last_refusal = refusal;
    return refusal.status;
  }
}

// The same, for a function of the driver's table.
template <class Body>
Status driver_call(std::string_view function, StreamHandle stream, Body body) {
  return locked([&](Lock& lock) {
    const std::optional<Status> injected = note_call(function, stream);
    if (injected) throw Refusal{*injected, "a failure injected by a test"};
    body(lock);
  });
}

}  // namespace plait::gpu::simulator
