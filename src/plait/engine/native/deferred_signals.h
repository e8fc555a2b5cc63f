// Holds back the signals whose Python handlers commonly raise, for code that must not be cut short.
#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "engine/native/python.h"

namespace plait {

// Blocking them would not do: another thread would take them, and Python would still run the
// handler.
class DeferredSignals {
 public:
  DeferredSignals() {
    static const auto main_thread = nb::cast<unsigned long>(lent("main_thread"));
    is_active_ = PyThread_get_thread_ident() == main_thread;  // only that one runs handlers
    struct sigaction defer = {};
    defer.sa_handler = [](int signal) { arrived_ |= 1u << signal; };
    defer.sa_flags = SA_RESTART;
    for (size_t i = 0; is_active_ && i < kSignals.size(); ++i) {
      sigaction(kSignals[i], &defer, &previous_[i]);
    }
  }

  ~DeferredSignals() {
    if (!is_active_) return;
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
    const unsigned arrived = arrived_.exchange(0);
    for (const int signal : kSignals) {
      if (arrived & 1u << signal) raise(signal);
    }
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGALRM, SIGTERM};
  static inline std::atomic<unsigned> arrived_ = 0;

  bool is_active_;
  std::array<struct sigaction, kSignals.size()> previous_;
};

}  // namespace plait
