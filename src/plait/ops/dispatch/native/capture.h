// A capture is the list of calls that one run of a composition or of a gradient function made.
// Replaying it makes the same calls on other arrays, with no Python between them. Each is an
// ordinary call, so it is checked, ordered, fused and recorded as usual.
//
// Such a function sees classes, layouts, modes and numbers, which a replay compares, and no array's
// values. A run that uses an array which came from neither its arguments nor its calls, that
// changes a mode or that a finaliser joins in, is not captured. It all needs the GIL.
#pragma once

#include <array>
#include <functional>

#include "ops/dispatch/native/function.h"

namespace plait {

class Capture {
 public:
  static constexpr size_t kMostCalls = 64, kMostArguments = 64;

  struct Inputs {
    std::span<Array* const> arrays;
    std::span<PyObject* const> numbers;
    const Modes& modes;
  };

  // Returns `run()`. It sets `capture` if the calls that this made can be replayed.
  static nb::object record(const std::function<nb::object()>& run, const Inputs& inputs,
                           std::unique_ptr<const Capture>& capture);

  // Whether any thread is recording. Then each call from Python must go through `intercept`.
  static bool is_recording() { return recordings_ > 0; }
  static nb::object intercept(nb::handle function, const RawCall& call, const Modes& modes);

  bool fits(const Inputs& inputs) const;
  nb::object replay(const Inputs& inputs) const;

 private:
  class Recorder;

  // An argument or a result: a constant, an array by its number, or a sequence of more.
  struct Value {
    enum class Kind : uint8_t { constant, array, tuple, list } kind;
    nb::object constant;  // or the class of a tuple
    size_t array = 0;
    std::vector<Value> items;
  };

  struct Call {
    nb::object function, keywords;
    const Callable* body;
    size_t positional;
    std::vector<Value> args;
    Value result;
    std::vector<size_t> last_uses;  // the arrays to drop after it, so that they can be fused
  };

  static nb::object build(const Value& value, const std::vector<nb::object>& arrays);
  static void take_apart(nb::handle result, const Value& value, std::vector<nb::object>& arrays);

  static inline int recordings_ = 0;

  Modes modes_;
  std::vector<nb::object> classes_, numbers_;  // of the arguments
  std::vector<LayoutRef> layouts_;
  std::vector<std::pair<size_t, size_t>> twins_;  // arguments that were one array
  std::vector<Call> calls_;
  Value result_;
  size_t array_count_ = 0;  // the arguments come first
};

// The captures of one function in one plan. There are several, since calls such as `2 * x` and
// `3 * x` share a plan.
class Captures {
 public:
  // Replays a capture that fits. Otherwise it returns `run()`, and captures the first few of those.
  template <class Run>
  nb::object replay_or(const Capture::Inputs& inputs, const Run& run) {
    for (const auto& capture : std::span(captures_).first(attempts_)) {
      if (capture && capture->fits(inputs)) return capture->replay(inputs);
    }
    if (attempts_ == captures_.size() || inputs.arrays.size() > Capture::kMostArguments) {
      return run();
    }
    return Capture::record(run, inputs, captures_[attempts_++]);
  }

 private:
  std::array<std::unique_ptr<const Capture>, 4> captures_;
  size_t attempts_ = 0;
};

}  // namespace plait
