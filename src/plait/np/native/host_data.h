// Arrays from numbers, short lists and small NumPy arrays, as np/_conversion.py would make them.
#pragma once

#include "np/native/scalars.h"

namespace plait::np {

// A new row-major ndarray, which has no memory yet.
nb::object fresh_array(const Dims& shape, DType dtype, nb::handle context);

// The same with memory on the host, or null if there is none.
nb::object allocate(const Dims& shape, DType dtype, nb::handle context);

// A new ndarray with the values of `source`, or null to leave the conversion to Python. With a null
// `context`, it goes where the scalars in a list are, or else to the default context.
nb::object from_host(PyObject* source, std::optional<DType> dtype, nb::handle context,
                     const Modes& modes);

// `np.zeros(shape)` if that is small and on the host, and otherwise null.
nb::object small_zeros(PyObject* shape, const Modes& modes);

}  // namespace plait::np
