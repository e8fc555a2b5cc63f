#include "engine/native/noise.h"

#include <chrono>
#include <thread>

namespace plait::noise {
namespace {

constinit std::atomic<uint64_t> state = 0;

// SplitMix64. It is relaxed so as to order nothing, which would hide races from a sanitizer.
uint64_t draw(uint64_t below) {
  uint64_t x = state.fetch_add(0x9E3779B97F4A7C15, std::memory_order_relaxed);
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return (x ^ x >> 31) % below;
}

}  // namespace

void set_seed(uint64_t seed) {
  state.store(seed, std::memory_order_relaxed);
  is_on.store(seed != 0, std::memory_order_relaxed);
}

int priority() { return static_cast<int>(draw(4)); }

bool fuses() { return draw(4) > 0; }

// A sleep lets Python run ahead and the queues fill. A spin shifts threads by less than a task.
void stall() {
  using std::chrono::microseconds, std::chrono::steady_clock;
  if (const uint64_t kind = draw(16); kind == 0) {
    std::this_thread::sleep_for(microseconds(draw(400)));
  } else if (kind < 6) {
    for (const auto end = steady_clock::now() + microseconds(draw(20));
         steady_clock::now() < end;) {
    }
  }
}

}  // namespace plait::noise
