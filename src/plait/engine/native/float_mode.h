// Results must not depend on which thread computes them (P5). Each thread has its own rounding mode
// and flush-to-zero flags, and any library can change them, so Plait computes under the defaults.
#pragma once

#include <cfenv>
#include <cstdint>

namespace plait {

// Gives the calling thread the default floating-point mode for as long as it lives.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : must_restore_(!is_default()) {
    if (must_restore_) [[unlikely]] {
      std::fegetenv(&previous_);
      std::fesetenv(FE_DFL_ENV);
    }
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (must_restore_) [[unlikely]] {
      std::fesetenv(&previous_);
    }
  }

 private:
  // Every call asks, so where possible this is one instruction.
  static bool is_default() {
#if defined(__x86_64__)
    constexpr unsigned kRaisedExceptions = 0x3F, kDefaultControls = 0x1F80;
    return (__builtin_ia32_stmxcsr() & ~kRaisedExceptions) == kDefaultControls;
#elif defined(__aarch64__)
    uint64_t controls;
    asm volatile("mrs %0, fpcr" : "=r"(controls));
    return controls == 0;
#else
    return false;
#endif
  }

  bool must_restore_;
  std::fenv_t previous_;
};

}  // namespace plait
