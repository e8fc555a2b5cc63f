// Recurrent layers, with the equations of `ops/core/cells.py`. A thread takes a few sequences
// through all times, so threads never meet. BLAS would pack the weights again for each time.
#pragma once

#include "ops/backends/cpu/native/vector/functions.h"
#include "ops/backends/cpu/native/vector/layer_work.h"

namespace plait::vector {
namespace {

// Contiguous (rows, depth) times a matrix in panels, to contiguous (rows, width).
struct PanelProduct {
  // Their sums take half of the registers. Each sum is in the same order for any number of rows.
  static constexpr int kRows = PLAIT_REGISTER_BYTES == 64 ? 4 : 2;

  const float* panels;
  int64_t depth, width;
  bool adds;  // to what the output holds

  [[gnu::flatten, gnu::noinline]] void operator()(const float* left, int64_t rows,
                                                  float* out) const {
    for (int64_t column = 0; column < width; column += kPanelWidth) {
      const float* panel = panels + column * depth;
      const int64_t count = width - column < kPanelWidth ? width - column : kPanelWidth;
      for_each_pack<float>(0, count, [&](auto at) {
        int64_t row = 0;
        for (; row + kRows <= rows; row += kRows) {
          multiply<kRows>(at, left + row * depth, panel, out + row * width + column);
        }
        for (; row < rows; ++row) {
          multiply<1>(at, left + row * depth, panel, out + row * width + column);
        }
      });
    }
  }

  template <int kCount, class Cursor>
  void multiply(Cursor at, const float* left, const float* panel, float* out) const {
    using Lanes = typename Cursor::Lanes;
    Lanes sums[kCount];
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) sums[i] = adds ? at.load(out + i * width) : Lanes(0);
    for (int64_t k = 0; k < depth; ++k) {
      const Lanes right = at.load(panel + k * kPanelWidth);
#pragma GCC unroll 4
      for (int i = 0; i < kCount; ++i) {
        sums[i] = multiply_add(Lanes(left[i * depth + k]), right, sums[i]);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) at.store(out + i * width, sums[i]);
  }
};

// One sequence at one time.
struct Moment : RecurrenceWork {
  using Lanes = Pack<float>;
  static constexpr int kCell = 4;  // among an LSTM's kept values

  int64_t time, sequence;

  int64_t row() const { return time * batch + sequence; }

  const float* state_before() const {
    return time ? states + (row() - batch) * size : state + sequence * size;
  }

  float* kept_at(int64_t when, int value) const {
    return kept + ((when * kept_values + value) * batch + sequence) * size;
  }

  const float* cell_before() const {
    return time ? kept_at(time - 1, kCell) : cell + sequence * size;
  }

  void advance(auto at) const {
    const auto input = [&](int gate) { return at.load(fed + (row() * gates + gate) * size); };
    const auto share = [&](int gate) {
      return at.load(own + (sequence * gates + gate) * size) + at.load(bias + gate * size);
    };
    const auto total = [&](int gate) { return input(gate) + share(gate); };
    const auto keep = [&](auto... values) {
      int value = 0;
      (at.store(kept_at(time, value++), values), ...);
    };
    float* const result = states + row() * size;
    if (mode == Cell::lstm) {
      const Lanes admit = Sigmoid::value(total(0)), retain = Sigmoid::value(total(1));
      const Lanes fresh = Tanh::value(total(2)), emit = Sigmoid::value(total(3));
      const Lanes next = retain * at.load(cell_before()) + admit * fresh;
      keep(admit, retain, fresh, emit, next);
      at.store(result, emit * Tanh::value(next));
    } else if (mode == Cell::gru) {
      const Lanes reset = Sigmoid::value(total(0)), update = Sigmoid::value(total(1));
      const Lanes last = share(2), fresh = Tanh::value(input(2) + reset * last);
      keep(reset, update, fresh, last);
      at.store(result, fresh + update * (at.load(state_before()) - fresh));
    } else {
      at.store(result, mode == Cell::rnn_relu ? Relu::value(total(0)) : Tanh::value(total(0)));
    }
  }

  void retreat(auto at) const {
    const auto value = [&](int which) { return at.load(kept_at(time, which)); };
    const auto store = [&](float* shares, auto... gradients) {
      int gate = 0;
      (at.store(shares + (row() * gates + gate++) * size, gradients), ...);
    };
    const Lanes given = at.load(head + row() * size) + at.load(of_state + sequence * size);
    if (mode == Cell::lstm) {
      const Lanes admit = value(0), retain = value(1), fresh = value(2), emit = value(3);
      const Lanes squashed = Tanh::value(value(kCell));
      const Lanes total =
          at.load(of_cell + sequence * size) + given * emit * (1 - squashed * squashed);
      store(fed, total * fresh * admit * (1 - admit),
            total * at.load(cell_before()) * retain * (1 - retain),
            total * admit * (1 - fresh * fresh), given * squashed * emit * (1 - emit));
      at.store(of_cell + sequence * size, total * retain);
    } else if (mode == Cell::gru) {
      const Lanes reset = value(0), update = value(1), fresh = value(2);
      const Lanes of_fresh = given * (1 - update) * (1 - fresh * fresh);
      const Lanes of_reset = of_fresh * value(3) * reset * (1 - reset);
      const Lanes of_update = given * (at.load(state_before()) - fresh) * update * (1 - update);
      store(fed, of_reset, of_update, of_fresh);
      store(own, of_reset, of_update, of_fresh * reset);
      at.store(of_state + sequence * size, given * update);
    } else {
      const Lanes result = at.load(states + row() * size);
      store(fed,
            mode == Cell::rnn_relu ? Relu::gradient(result, given) : given * (1 - result * result));
    }
  }
};

[[gnu::flatten]] void recur(const RecurrenceWork& work, int64_t begin, int64_t end) {
  const int64_t width = work.gates * work.size;
  const PanelProduct multiply{work.panels, work.size, width, false};
  for (Moment now{work, 0, begin}; now.time < now.length; ++now.time, now.sequence = begin) {
    if (now.panels) multiply(now.state_before(), end - begin, now.own + begin * width);
    for (; now.sequence < end; ++now.sequence) {
      for_each_register<float>(0, now.size, [&](auto at) { now.advance(at); });
    }
  }
}

[[gnu::flatten]] void recur_backward(const RecurrenceWork& work, int64_t begin, int64_t end) {
  const int64_t width = work.gates * work.size;
  const PanelProduct multiply{work.panels, width, work.size, work.mode == Moment::Cell::gru};
  for (Moment now{work, work.length - 1, begin}; now.time >= 0; --now.time) {
    for (; now.sequence < end; ++now.sequence) {
      for_each_register<float>(0, now.size, [&](auto at) { now.retreat(at); });
    }
    now.sequence = begin;
    if (!now.panels) continue;
    multiply(now.own + now.row() * width, end - begin, now.of_state + begin * now.size);
  }
}

}  // namespace
}  // namespace plait::vector
