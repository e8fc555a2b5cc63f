// Preloaded into a test's process, to refuse memory to chosen libraries, and to count `setenv`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void* __libc_malloc(size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

static uintptr_t starts[8], ends[8];
static int libraries;

static atomic_bool is_armed, stays_full;
static atomic_long until_refusal, room;
atomic_long refusals, environment_changes;

void watch_code(uintptr_t start, uintptr_t end) {
  starts[libraries] = start;
  ends[libraries++] = end;
}

// Grants `count` more allocations and refuses the next. If `for_good`, memory is full from then on,
// and only what is freed afterwards can be allocated again.
void refuse_after(long count, bool for_good) {
  until_refusal = count;
  stays_full = for_good;
  room = refusals = 0;
  is_armed = true;
}

void grant_all(void) { is_armed = false; }

static bool is_watched(void* caller) {
  for (int i = 0; is_armed && i < libraries; ++i) {
    if (starts[i] <= (uintptr_t)caller && (uintptr_t)caller < ends[i]) return true;
  }
  return false;
}

static bool is_refused(void* caller, long bytes) {
  if (!is_watched(caller)) return false;
  const long left = until_refusal--;
  if (left > 0 || (left < 0 && !stays_full)) return false;
  for (long now = room; left < 0 && now >= bytes;) {
    if (atomic_compare_exchange_weak(&room, &now, now - bytes)) return false;
  }
  ++refusals;
  errno = ENOMEM;
  return true;
}

static void give_back(void* caller, long bytes) {
  if (is_watched(caller) && until_refusal < 0) room += bytes;
}

#define CALLER __builtin_return_address(0)

void* malloc(size_t bytes) { return is_refused(CALLER, bytes + 8) ? 0 : __libc_malloc(bytes); }

void* aligned_alloc(size_t alignment, size_t bytes) {
  return is_refused(CALLER, bytes + 8) ? 0 : __libc_memalign(alignment, bytes);
}

void free(void* memory) {
  give_back(CALLER, malloc_usable_size(memory));
  __libc_free(memory);
}

void* mmap(void* at, size_t bytes, int access, int flags, int file, off_t offset) {
  if (is_refused(CALLER, bytes)) return MAP_FAILED;
  return (void*)syscall(SYS_mmap, at, bytes, access, flags, file, offset);
}

void* mmap64(void*, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

int munmap(void* at, size_t bytes) {
  give_back(CALLER, bytes);
  return syscall(SYS_munmap, at, bytes);
}

int setenv(const char* name, const char* value, int replaces) {
  ++environment_changes;
  int (*real)(const char*, const char*, int) = dlsym(RTLD_NEXT, "setenv");
  return real(name, value, replaces);
}
