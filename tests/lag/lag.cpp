// Preloaded by `make test-lag`, to fail the tests that assume which thread is quicker.
//
// It pauses threads as a busy machine would, in the test's process and in its children:
//
//   LAGGING=engine  The other threads are late to start, to wake, and to go on after a lock.
//   LAGGING=caller  The main thread is late to go on after one of Plait's locks.
//   LAGGING=both
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>
#include <thread>

// The function that ours replaces. A static local's guard could deadlock a forked child.
#define REAL(name)                                                                \
  [] {                                                                            \
    static constinit thread_local decltype(&name) real = nullptr;                 \
    if (!real) real = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name)); \
    return real;                                                                  \
  }()

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

bool this_thread_lags() {
  static constinit thread_local pid_t id = 0;
  static constinit thread_local bool lags = false;
  if (id == 0) {
    id = gettid();
    const char* which = std::getenv("LAGGING");
    lags = which && std::strcmp(which, id == getpid() ? "engine" : "caller") != 0;
  }
  return lags;
}

// Sleeps for 0.1 to 20 ms, one time in `rarity`. Beyond a first 200 ms, a process's sleeps add up
// to at most two thirds of its life, so that threads which wait for each other still make progress.
void pause_sometimes(unsigned rarity) {
  thread_local std::minstd_rand random(Clock::now().time_since_epoch().count());
  static constinit std::atomic<Clock::time_point> paid_until;
  if (random() % rarity) return;
  const auto now = Clock::now();
  if (paid_until.load() > now) return;
  const auto length = std::chrono::duration_cast<Clock::duration>(
      100us * std::pow(200, std::uniform_real_distribution()(random)));
  paid_until = std::max(paid_until.load(), now - 300ms) + 3 * length / 2;
  std::this_thread::sleep_for(length);
}

bool is_in_plait(void* address) {
  dl_find_object found;
  return _dl_find_object(address, &found) == 0 &&
         std::strstr(found.dlfo_link_map->l_name, "plait/_core");
}

int wake_late(pthread_mutex_t* mutex, int status) {
  if (!this_thread_lags()) return status;
  REAL(pthread_mutex_unlock)(mutex);
  pause_sometimes(1);
  pthread_mutex_lock(mutex);
  return status;
}

struct Start {
  void* (*function)(void*);
  void* argument;
};

void* start_late(void* allocated) {
  const Start start = *static_cast<Start*>(allocated);
  std::free(allocated);
  if (this_thread_lags()) pause_sometimes(1);
  return start.function(start.argument);
}

}  // namespace

extern "C" {

int pthread_create(pthread_t* thread, const pthread_attr_t* options, void* (*function)(void*),
                   void* argument) noexcept {
  auto* start = static_cast<Start*>(std::malloc(sizeof(Start)));
  if (!start) return EAGAIN;
  *start = {function, argument};
  const int status = REAL(pthread_create)(thread, options, start_late, start);
  if (status) std::free(start);
  return status;
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return wake_late(mutex, REAL(pthread_cond_wait)(condition, mutex));
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  return wake_late(mutex, REAL(pthread_cond_clockwait)(condition, mutex, clock, deadline));
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  const int status = REAL(pthread_mutex_unlock)(mutex);
  if (this_thread_lags() && is_in_plait(__builtin_return_address(0))) pause_sometimes(8);
  return status;
}

}  // extern "C"
