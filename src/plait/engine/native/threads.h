// Starting the core's own threads.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <cfenv>
#include <exception>
#include <thread>

namespace plait {

// Only a hint, since the thread may move at any time.
inline int current_core() {
#ifdef __linux__
  return sched_getcpu();
#else
  return 0;
#endif
}

// The thread leaves signals to Python's threads, whose system calls they must interrupt.
// Returns false if the system has no thread to give.
template <class Body>
bool start_thread(const char* name, Body body) {
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  bool started = true;
  try {
    std::thread([=] {
#ifdef __linux__
      pthread_setname_np(pthread_self(), name);
#endif
      std::fesetenv(FE_DFL_ENV);  // it has inherited the flags of the thread that started it
      // A thread's first exception allocates its state, and aborts if memory has run out by then.
      [[maybe_unused]] const volatile int exceptions = std::uncaught_exceptions();
      body();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return started;
}

}  // namespace plait
