// All simulated devices and their streams. They share one scheduler, since they can wait for each
// other.
//
// `mutex` guards everything here. It is released while work runs and while work is destroyed, so a
// launch never waits for either. One thread at a time runs work.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "engine/gpu/simulator/native/memory.h"

namespace plait::gpu::simulator {

using Lock = std::unique_lock<std::mutex>;

struct Stream;

// A device is also its own primary context.
struct Device {
  std::string name;
  int ordinal;
  size_t capacity = size_t{8} << 30;
  Stream* default_stream = nullptr;
  std::string fault;  // set at most once
};

struct Operation {
  std::shared_ptr<const Origin> origin;
  Clock after;  // what must finish first
  HostFunction work;
  bool is_copy;  // only a copy may touch the memory of another device
};

struct Stream {
  Device* device;
  size_t index;
  bool is_blocking;  // whether it synchronises with the default stream
  Clock clock;       // everything that was enqueued on it, or that it must wait for
  uint64_t finished = 0;
  std::deque<Operation> queue;
};

class Machine {
 public:
  std::mutex mutex;
  std::deque<Device> devices;
  std::deque<Stream> streams;
  Memory memory;
  std::mt19937_64 random;

  Device& add_device(std::string name);
  Stream& add_stream(Device& device, bool is_blocking);

  // The work that the next operation or event on the stream must follow.
  Clock& position(Stream& stream);
  void push(Stream& stream, std::string name, HostFunction work, bool is_copy = false);

  // Runs work until `clock` is reached or `device` faults.
  void run_until(Lock& lock, Clock clock, const Device& device);
  // May run a little work, but never waits for another thread. Returns whether `clock` is reached.
  bool poll(Lock& lock, Clock clock);
  // The host has seen this work finish, so whatever it does from now on comes after it.
  void observe(const Clock& clock) { host_clock_.merge(clock); }
  bool is_inside_work() const { return runner_ == std::this_thread::get_id(); }

  void free(Lock& lock, Allocation& allocation);

  void stall(Lock& lock);
  void resume();

 private:
  bool is_reached(const Clock& clock) const;
  bool is_ordered(const Origin& earlier, const Clock& clock) const;
  bool can_run() const { return stalls_ == 0 && runner_ == std::thread::id(); }
  Stream& choose();
  void run_next(Lock& lock);
  std::string check(const Operation& operation, const Touch& touch);
  void fault(Lock& lock, Device& device, const std::string& message);

  Clock host_clock_;
  uint64_t next_serial_ = 0;
  size_t stalls_ = 0;
  std::thread::id runner_;
  uint64_t running_serial_ = 0;
  std::condition_variable changed_;
};

// It is never destroyed, because other threads may still use it while the process exits.
Machine& machine();

}  // namespace plait::gpu::simulator
