// The Python type of everything that users call to run an operator. Like a Python function, it
// binds as a method and takes attributes, but calling it runs no bytecode.
#pragma once

#include <memory>

#include "ops/dispatch/native/arguments.h"

namespace plait {

class Callable {
 public:
  virtual ~Callable() = default;
  virtual nb::object call(const RawCall& call, const Modes& modes) const = 0;
};

nb::object make_function(nb::str name, std::unique_ptr<const Callable> body);

// What a Function runs. It lasts as long as the Function does.
const Callable& body_of(nb::handle function);
bool is_function(nb::handle object);
nb::handle name_of(nb::handle function);

void bind_functions(nb::module_& module);
void bind_operators(nb::module_& module);

}  // namespace plait
