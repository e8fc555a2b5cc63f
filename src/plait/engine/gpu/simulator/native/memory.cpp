#include "engine/gpu/simulator/native/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace plait::gpu::simulator {
namespace {

constexpr int kPoison = 0xFF;
constexpr size_t kPoisonFileBytes = 4 << 20;
// Unused bytes on each side of an allocation, so that a small overrun lands in no other. It is a
// multiple of every page size.
constexpr size_t kMargin = 64 << 10;
constexpr size_t kMaxFreed = 64, kMaxFreedBytes = size_t{8} << 30;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

size_t with_margins(size_t bytes) {
  return (bytes + kMargin - 1) / kMargin * kMargin + 2 * kMargin;
}

char* start_of_mapping(Address address) { return reinterpret_cast<char*>(address - kMargin); }

// Returns -1 where the system has no files in memory.
int make_poison_file() {
#ifdef __linux__
  const int file = memfd_create("plait-poison", MFD_CLOEXEC);
  if (file < 0) return -1;
  const std::string poison(kPoisonFileBytes, static_cast<char>(kPoison));
  if (write(file, poison.data(), poison.size()) == static_cast<ssize_t>(poison.size())) return file;
  close(file);
#endif
  return -1;
}

// Private mappings of one file of poison take no memory until they are written.
void poison(Address address, size_t bytes) {
  static const int file = make_poison_file();
  char* const start = start_of_mapping(address);
  const size_t size = with_margins(bytes);
  for (size_t done = 0; done < size; done += kPoisonFileBytes) {
    const size_t part = std::min(kPoisonFileBytes, size - done);
    const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    if (file < 0 || mmap(start + done, part, kReadWrite, flags, file, 0) == MAP_FAILED) {
      std::memset(start + done, kPoison, part);
    }
  }
}

}  // namespace

Address Memory::allocate(size_t bytes, int device, const std::string& owner) {
  if (with_margins(bytes) < bytes) return 0;
  void* const start = mmap(nullptr, with_margins(bytes), kReadWrite, kAnonymous, -1, 0);
  if (start == MAP_FAILED) return 0;
  const Address address = reinterpret_cast<Address>(start) + kMargin;
  poison(address, bytes);
  const std::string name = "allocation " + std::to_string(count_++) + " (" + std::to_string(bytes) +
                           " bytes) of " + owner;
  allocations_.emplace(address, Allocation{{address, bytes, device}, name, {}});
  bytes_allocated_[device] += bytes;
  return address;
}

void Memory::free(Allocation& allocation, uint64_t oldest_unfinished, uint64_t now) {
  poison(allocation.address, allocation.bytes);
  allocation.history = {};
  allocation.is_freed = true;
  allocation.freed_at = now;
  bytes_allocated_[allocation.device] -= allocation.bytes;
  freed_.push_back(&allocation);
  freed_bytes_ += allocation.bytes;
  while (freed_.size() > kMaxFreed || freed_bytes_ > kMaxFreedBytes) {
    if (freed_.front()->freed_at > oldest_unfinished) break;
    const Extent oldest = *freed_.front();
    freed_.pop_front();
    freed_bytes_ -= oldest.bytes;
    munmap(start_of_mapping(oldest.address), with_margins(oldest.bytes));
    allocations_.erase(oldest.address);
  }
}

Allocation* Memory::find(Address address) {
  const auto next = allocations_.upper_bound(address);
  if (next == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(next)->second;
  return address - allocation.address < allocation.bytes ? &allocation : nullptr;
}

void Memory::remove_foreign(Address address, size_t bytes) {
  const auto found = foreign_.find({address, bytes});
  if (found != foreign_.end()) foreign_.erase(found);
}

bool Memory::is_foreign(Address address, size_t bytes) const {
  return std::any_of(foreign_.begin(), foreign_.end(), [&](const auto& range) {
    return range.first <= address && address + bytes <= range.first + range.second;
  });
}

}  // namespace plait::gpu::simulator
