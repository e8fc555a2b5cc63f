// The modes that a `with` block can set: recording, training, sync, debug and the default device.
// All of it needs the GIL.
#pragma once

#include "engine/native/python.h"

namespace plait {

// How closely debug mode watches. Each level does all that the one before does.
enum class Checks : uint8_t { none, debug, nan };

struct Modes {
  bool recording = false;
  bool training = false;
  bool sync = false;
  Checks checks = Checks::none;
  PyObject* context = nullptr;  // null for cpu(0). Contexts live for ever, so it is not owned.
};

// How many lists of blocks exist, in all threads, asyncio tasks and generators.
inline int64_t block_lists = 0;

Modes find_modes();

// The modes of the code that is running. They exclude what the environment sets for the process.
inline Modes current_modes() { return block_lists == 0 ? Modes{} : find_modes(); }

void bind_modes(nb::module_& module);

}  // namespace plait
