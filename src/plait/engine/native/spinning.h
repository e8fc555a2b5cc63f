// Waiting without sleeping, for waits that are shorter than a sleep and a wake-up.
#pragma once

#include <algorithm>
#include <mutex>

namespace plait {

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// For a mutex that is held briefly. Each try takes its cache line from the holder, so the tries get
// further apart.
inline std::unique_lock<std::mutex> lock_spinning(std::mutex& mutex) {
  constexpr int kTries = 64, kMostPauses = 8;
  for (int tries = 1; tries <= kTries; ++tries) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
    for (int pauses = std::min(tries, kMostPauses); pauses > 0; --pauses) relax_cpu();
  }
  return std::unique_lock(mutex);
}

}  // namespace plait
