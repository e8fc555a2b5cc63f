// For LD_PRELOAD in locks.py. It times how long threads other than the main one hold some mutexes.
// Each hold includes one reading of the clock.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace {

// All but `mutex` is guarded by that mutex.
struct alignas(64) Watched {
  int64_t holds, nanoseconds;
};
Watched totals[4];
alignas(64) std::atomic<pthread_mutex_t*> mutexes[4];
std::atomic<int> found, wanted;

thread_local const bool is_main = gettid() == getpid();
thread_local int64_t taken_at[4];

int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

int number_of(pthread_mutex_t* mutex) {
  for (int i = 0; i < found; ++i) {
    if (mutexes[i] == mutex) return i;
  }
  return -1;
}

int after_taking(pthread_mutex_t* mutex, int status) {
  const int i = number_of(mutex);
  if (i >= 0 && !is_main) taken_at[i] = now();
  return status;
}

void before_releasing(pthread_mutex_t* mutex) {
  const int i = number_of(mutex);
  if (i < 0 && is_main && found < wanted) mutexes[found++] = mutex;
  if (i < 0 || is_main || !taken_at[i]) return;
  totals[i].nanoseconds += now() - taken_at[i];
  ++totals[i].holds;
}

}  // namespace

#define NEXT(function) \
  static const auto next = reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

extern "C" {

void watch_next_locks(int count) { wanted = count; }
int64_t workers_holds(int i) { return totals[i].holds; }
int64_t workers_nanoseconds(int i) { return totals[i].nanoseconds; }

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  NEXT(pthread_mutex_lock);
  return after_taking(mutex, next(mutex));
}

int pthread_mutex_trylock(pthread_mutex_t* mutex) {
  NEXT(pthread_mutex_trylock);
  const int status = next(mutex);
  return status ? status : after_taking(mutex, status);
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  NEXT(pthread_mutex_unlock);
  before_releasing(mutex);
  return next(mutex);
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  NEXT(pthread_cond_wait);
  before_releasing(mutex);
  return after_taking(mutex, next(condition, mutex));
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  NEXT(pthread_cond_clockwait);
  before_releasing(mutex);
  return after_taking(mutex, next(condition, mutex, clock, deadline));
}
}
