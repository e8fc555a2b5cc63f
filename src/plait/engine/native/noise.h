// Schedule noise for the stress suite: seeded stalls, order among ready kernels, and fusion.
// It brings about only what the system's scheduler might, so no result may depend on it.
#pragma once

#include <atomic>
#include <cstdint>

namespace plait::noise {

inline constinit std::atomic<bool> is_on = false;

// Zero turns it off.
void set_seed(uint64_t seed);

int priority();
bool fuses();  // whatever the size
void stall();

// For a thread that does not hold the scheduler's lock.
inline void maybe_stall() {
  if (is_on.load(std::memory_order_relaxed)) [[unlikely]] {
    stall();
  }
}

}  // namespace plait::noise
