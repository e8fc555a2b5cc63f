// Starting the core's own threads.
#pragma once

#include <pthread.h>
#include <signal.h>

#include <thread>

namespace plait {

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
      body();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return started;
}

}  // namespace plait
