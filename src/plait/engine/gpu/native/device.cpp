#include "engine/gpu/native/device.h"

#include <pthread.h>

namespace plait::gpu {
namespace {

// Roughly the time for CUDA to wake a stream's watcher thread, and for that to wake the caller.
constexpr auto kPollTime = std::chrono::microseconds(100);

// After one of these, every call fails until the process is restarted.
constexpr Status kStickyErrors[] = {214, 220, 226, 700, 702, 709, 710, 714,
                                    715, 716, 717, 718, 719, 721, 810, 911};

std::mutex& open_mutex = *new std::mutex;
std::vector<Device*>& open_devices = *new std::vector<Device*>;
std::atomic<bool> has_opened = false;
bool is_forked_after_opening = false;

}  // namespace

Device& Device::open(const Driver& driver, int ordinal, std::string name) {
  if (!has_opened.exchange(true)) {
    pthread_atfork(nullptr, nullptr, [] { is_forked_after_opening = true; });
  }
  Device& device = *new Device(driver, std::move(name));
  try {
    device.start(ordinal);
  } catch (const Fault&) {
    device.close();
    throw;
  }
  const std::lock_guard held(open_mutex);
  open_devices.push_back(&device);
  return device;
}

void Device::start(int ordinal) {
  if (!launcher.start("plait-launcher") || !copier.start("plait-copier"))
    throw thread_start_fault();
  check(driver.cuInit(0), "cuInit");
  check(driver.cuDeviceGet(&handle, ordinal), "cuDeviceGet");
  check(driver.cuDevicePrimaryCtxRetain(&context, handle), "cuDevicePrimaryCtxRetain");
  const CurrentContext current(*this);
  for (PinnedBuffers* buffers : all_pinned()) buffers->allocate(*this);

  check(driver.cuMemAlloc_v2(&counters_, (kComputeStreams + 2) * Stream::kCounterBytes),
        "cuMemAlloc");
  const auto add_stream = [&](const std::string& label) {
    streams_.emplace_back(*this, name + " " + label,
                          counters_ + streams_.size() * Stream::kCounterBytes);
  };
  for (size_t i = 0; i < kComputeStreams; ++i) add_stream("stream " + std::to_string(i));
  add_stream("copy in");
  add_stream("copy out");
}

void Device::close() {
  {
    const std::lock_guard held(open_mutex);
    std::erase(open_devices, this);
  }
  copier.stop();
  for (Stream& stream : streams_) stream.stop();
  if (!context || has_failed()) return;
  const CurrentContext current(*this);
  for (PinnedBuffers* buffers : all_pinned()) buffers->free(*this);
  const std::lock_guard held(memory_mutex);
  pool.free_unused();
}

std::string Device::describe(Status status) const {
  const char* text = nullptr;
  driver.cuGetErrorString(status, &text);
  return std::string(text ? text : "an unknown error") + " (CUDA error " + std::to_string(status) +
         ")";
}

Fault Device::fault_of(Status status, const char* call) {
  if (fail_if_sticky(status)) return {"DeviceError", fault_};
  return {status == kOutOfMemory ? "AllocationError" : "DeviceError",
          "on " + name + ": " + call + " failed: " + describe(status)};
}

bool Device::fail_if_sticky(Status status) {
  if (std::ranges::find(kStickyErrors, status) == std::end(kStickyErrors)) return false;
  mark_failed(status);
  return true;
}

void Device::mark_failed(Status status) {
  const std::lock_guard held(fault_mutex_);
  if (has_failed_) return;
  fault_ = name + " has failed, and cannot be used again in this process: " + describe(status) +
           ". The cause may be an earlier task. To find it, run with PLAIT_ENGINE=sync";
  has_failed_ = true;
}

FailurePtr Device::failure(Task* task, bool half_written) {
  const std::lock_guard held(fault_mutex_);
  if (failure_) return failure_;
  const Fault fault{"DeviceError", fault_};
  if (task) return failure_ = scheduler.fail(*task, fault, half_written);
  return std::make_shared<Failure>(std::make_shared<Cause>("wait", CallSite{}, fault), 0);
}

bool Device::is_inherited() const { return is_forked_after_opening; }

Stream& Device::choose_stream(StreamKind kind, std::span<const Access> accesses) {
  if (kind != StreamKind::compute) return kind == StreamKind::copy_in ? copy_in() : copy_out();
  for (const Access& access : accesses) {
    const Block* block = access.variable->block;
    Stream* last = block ? block->uses.last_writer(access.range) : nullptr;
    if (last && &last->device == this && last != &copy_in() && last != &copy_out()) return *last;
  }
  return streams_[next_stream_++ % kComputeStreams];
}

bool Device::poll() {
  bool is_busy = false;
  for (Stream& stream : streams_) is_busy |= stream.poll();
  return is_busy;
}

void Device::expedite() {
  for (Stream& stream : streams_) stream.end().expedite();
}

Block* Device::borrow(Address address, Kept external_owner) {
  auto* block = new Block{*this, address, 0};
  block->external_owner = std::make_shared<Kept>(std::move(external_owner));
  const StreamPosition imported = copy_in().advance();
  const std::lock_guard held(blocks_mutex);
  block->uses.add(kWhole, /*writes=*/true, imported);
  block->uses.add_as_writes(external_uses);
  return block;
}

FunctionHandle Device::load_function(const void* image, const char* symbol) {
  const CurrentContext current(*this);
  ModuleHandle module;
  check(driver.cuModuleLoadData(&module, image), "cuModuleLoadData");
  FunctionHandle function;
  check(driver.cuModuleGetFunction(&function, module, symbol), "cuModuleGetFunction");
  return function;
}

void poll_briefly(const Condition& done) {
  if (!has_opened || is_forked_after_opening) return;
  std::unique_lock held(open_mutex);
  const std::vector<Device*> devices = open_devices;
  held.unlock();

  for (const auto until = Clock::now() + kPollTime; Clock::now() < until;) {
    bool is_busy = false;
    for (Device* device : devices) is_busy |= device->poll();
    if (!is_busy || scheduler.wait(done, Clock::time_point::min(), /*help=*/false)) return;
  }
  for (Device* device : devices) device->expedite();
}

}  // namespace plait::gpu
