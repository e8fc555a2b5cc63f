// Python references that tasks and failures may own, although they die on threads without the GIL.
#pragma once

#include <Python.h>

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

namespace plait {

// Holds the references that were let go until a thread with the GIL can drop them.
class Graveyard {
 public:
  void bury(PyObject* object);

  // Needs the GIL, and runs finalisers.
  void clear() {
    if (occupied_.load(std::memory_order_relaxed)) drop_all();
  }

  std::mutex& mutex() { return mutex_; }

 private:
  void drop_all();

  std::mutex mutex_;
  std::vector<PyObject*> objects_;
  std::atomic<bool> occupied_ = false;
};

// Never destroyed, like the engine's other singletons: threads outlive static destructors.
inline Graveyard& graveyard = *new Graveyard;

// Making a Kept needs the GIL. Moving or destroying one does not, and runs no Python code.
class Kept {
 public:
  Kept() = default;
  explicit Kept(PyObject* object) : object_(Py_XNewRef(object)) {}
  Kept(Kept&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  ~Kept() {
    if (object_) graveyard.bury(object_);
  }

  Kept& operator=(Kept&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  PyObject* get() const { return object_; }
  PyObject* or_none() const { return object_ ? object_ : Py_None; }

 private:
  PyObject* object_ = nullptr;
};

// The user's line that submitted a task. It is turned into text only after a failure.
struct CallSite {
  Kept code;
  int instruction = 0;
};

}  // namespace plait
