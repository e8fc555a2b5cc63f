// A capture is the list of calls that one run of a composition made. Replaying it makes the same
// calls on other arrays, with no Python between them. Each is an ordinary call, so it is checked,
// ordered, fused and recorded as usual.
//
// A composition sees layouts, modes and numbers, and no array's values. The first two are in its
// plan's key, and a replay compares the numbers. A run that uses an array which came from neither
// its arguments nor its calls, or that changes a mode, is not captured. It all needs the GIL.
#pragma once

#include <functional>

#include "ops/dispatch/native/function.h"

namespace plait {

class Capture {
 public:
  static constexpr size_t kMostCalls = 64, kMostArguments = 64;

  // Returns `run()`. It sets `capture` if the calls that this made can be replayed.
  static nb::object record(const std::function<nb::object()>& run, const Arguments& arguments,
                           const Modes& modes, std::shared_ptr<const Capture>& capture);

  // Whether any thread is recording. Then each call from Python must go through `intercept`.
  static bool is_recording() { return recordings_ > 0; }
  static nb::object intercept(nb::handle function, const RawCall& call, const Modes& modes);

  bool fits(const Arguments& arguments) const;
  nb::object replay(const Arguments& arguments, const Modes& modes) const;

 private:
  class Recorder;

  // An argument or a result: a constant, an array by its number, or a sequence of more.
  struct Value {
    enum class Kind : uint8_t { constant, array, tuple, list } kind;
    nb::object constant;
    size_t array = 0;
    std::vector<Value> items;
  };

  struct Call {
    nb::object function, keywords;
    size_t positional;
    std::vector<Value> args;
    Value result;
    std::vector<size_t> last_uses;  // the arrays to drop after it, so that they can be fused
  };

  static nb::object build(const Value& value, const std::vector<nb::object>& arrays);
  static void take_apart(nb::handle result, const Value& value, std::vector<nb::object>& arrays);

  static inline int recordings_ = 0;

  std::vector<nb::object> classes_, numbers_;     // of the arguments
  std::vector<std::pair<size_t, size_t>> twins_;  // arguments that were one array
  std::vector<Call> calls_;
  Value result_;
  size_t array_count_ = 0;  // the arguments come first
};

}  // namespace plait
