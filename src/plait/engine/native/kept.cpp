#include "engine/native/kept.h"

#include "engine/native/python.h"
#include "engine/native/spinning.h"

namespace plait {

void Graveyard::bury(PyObject* object) {
  const auto held = lock_spinning(mutex_);
  objects_.push_back(object);
  occupied_.store(true, std::memory_order_relaxed);
}

void Graveyard::drop_all() {
  std::vector<PyObject*> objects;
  {
    const auto held = lock_spinning(mutex_);
    objects.swap(objects_);
    occupied_.store(false, std::memory_order_relaxed);
  }
  ParkOnThreadExit guard;
  for (PyObject* object : objects) Py_DECREF(object);
  guard.dismiss();
}

}  // namespace plait
