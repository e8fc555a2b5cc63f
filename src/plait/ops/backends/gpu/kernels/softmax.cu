// Softmax, its logarithm, and their gradients, along the middle axis of (outer, length, inner).
//
// A team of threads shares each row, and a block holds as many teams as fit. Neighbouring threads
// read neighbouring elements: they are of one team if inner is 1, and of neighbouring teams if not.
// When rows are few and long, they are cut into segments with a team each. One launch then
// summarises the segments, and a second finishes each from all the summaries of its row.

namespace softmax {

enum Phase : int64 { kWhole, kSummarise, kFinish };

// The lowest finite double, so that a segment that is all -inf adds 0 to its row, and not NaN.
constexpr double kFloor = -0x1.fffffffffffffp1023;

struct Summary {
  double peak, total;
};

struct Layout {
  int64 outer, length, inner, segments, team;
  const int64* lengths;  // if given, how much of each row counts
};

// One thread's share of one segment. All the threads of a block must reduce together.
struct Member {
  int64 rank, team, spacing;  // `spacing` is the distance to the team's next thread
  int64 row, stride;          // in elements
  int64 begin, kept, end;     // along the row; from `kept` on, nothing counts
  int64 summaries, segments, segment;

  template <class Visit>
  __device__ void each_element(Visit visit) const {
    for (int64 i = begin + rank; i < kept; i += team) visit(row + i * stride);
  }

  template <class Visit>
  __device__ void each_summary(Visit visit) const {
    for (int64 i = rank; i < segments; i += team) visit(summaries + i * stride);
  }

  template <class T>
  __device__ void clear_the_rest(T* out) const {
    for (int64 i = kept + rank; i < end; i += team) out[row + i * stride] = static_cast<T>(0.0);
  }

  __device__ void publish(Summary* all, Summary own) const {
    if (rank == 0 && segments > 0) all[summaries + segment * stride] = own;
  }

  // Every member gets the result. The order of combining depends on the team's size alone.
  template <class Combine>
  __device__ double reduce(double value, Combine combine) const {
    __shared__ double values[kMostThreads];
    if (team == 1) return value;
    values[threadIdx.x] = value;
    __syncthreads();
    for (int64 left = team; left > 1;) {
      const int64 half = (left + 1) / 2;
      if (rank + half < left) {
        values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half * spacing]);
      }
      left = half;
      __syncthreads();
    }
    if (rank < team) value = values[threadIdx.x - rank * spacing];
    __syncthreads();
    return value;
  }

  __device__ double sum(double value) const {
    return reduce(value, [](double a, double b) { return a + b; });
  }

  // NaN is passed over.
  __device__ double largest(double value) const {
    return reduce(value, [](double a, double b) { return fmax(a, b); });
  }
};

// Calls `work` the same number of times in each thread of a block, if need be with an empty share.
template <class Work>
__device__ void share_out(const Layout& layout, Work work) {
  const int64 team = lesser(layout.team, blockDim.x), teams = blockDim.x / team;
  const int64 thread = threadIdx.x, items = layout.outer * layout.segments * layout.inner;
  const bool is_spare = thread >= team * teams, is_across = layout.inner > 1;
  const int64 rank = is_spare ? team : is_across ? thread / teams : thread % team;
  const int64 own_team = is_across ? thread % teams : thread / team;
  const int64 per_segment = (layout.length + layout.segments - 1) / layout.segments;

  for (int64 first = blockIdx.x * teams; first < items; first += gridDim.x * teams) {
    Member member = {};
    member.rank = rank, member.team = team, member.spacing = is_across ? teams : 1;
    if (const int64 item = first + own_team; !is_spare && item < items) {
      const int64 column = item % layout.inner, outer = item / layout.inner / layout.segments;
      member.segment = item / layout.inner % layout.segments;
      member.segments = layout.segments;
      member.summaries = outer * layout.segments * layout.inner + column;
      member.row = outer * layout.length * layout.inner + column;
      member.stride = layout.inner;
      member.begin = member.segment * per_segment;
      member.kept = member.end = lesser(member.begin + per_segment, layout.length);
      if (layout.lengths) {
        const int64 asked = layout.lengths[outer * layout.inner + column];
        member.kept = lesser(asked < member.begin ? member.begin : asked, member.end);
      }
    }
    work(member);
  }
}

struct Softmax {
  __device__ static double norm(double total) { return 1 / total; }
  __device__ static double value(double exponent, double norm) { return exp(exponent) * norm; }
  __device__ static double term(double head, double result) { return head * result; }
  __device__ static double gradient(double head, double result, double total) {
    return result * (head - total);
  }
};

struct LogSoftmax {
  __device__ static double norm(double total) { return log(total); }
  __device__ static double value(double exponent, double norm) { return exponent - norm; }
  __device__ static double term(double head, double) { return head; }
  __device__ static double gradient(double head, double result, double total) {
    return head - exp(result) * total;
  }
};

template <class Function, class T>
KERNEL forward(int64 outer, int64 length, int64 inner, int64 segments, int64 team, Phase phase,
               const int64* lengths, Summary* summaries, int64 scale_bits, const T* data, T* out) {
  const double signed_scale = from_bytes<double>(scale_bits);
  const double sign = copysign(1.0, signed_scale), scale = fabs(signed_scale);
  share_out({outer, length, inner, segments, team, lengths}, [&](const Member& member) {
    double peak = kFloor, total = 0;
    const auto exponent = [&](int64 i) { return (value_of(data[i]) * sign - peak) * scale; };
    if (phase == kFinish) {
      member.each_summary([&](int64 i) { peak = fmax(peak, summaries[i].peak); });
      peak = member.largest(peak);
      member.each_summary(
          [&](int64 i) { total += summaries[i].total * exp((summaries[i].peak - peak) * scale); });
    } else {
      member.each_element([&](int64 i) { peak = fmax(peak, value_of(data[i]) * sign); });
      peak = member.largest(peak);
      member.each_element([&](int64 i) { total += exp(exponent(i)); });
    }
    total = member.sum(total);
    if (phase == kSummarise) return member.publish(summaries, {peak, total});

    const double norm = Function::norm(total);
    member.each_element(
        [&](int64 i) { out[i] = static_cast<T>(Function::value(exponent(i), norm)); });
    member.clear_the_rest(out);
  });
}

template <class Function, class T>
KERNEL backward(int64 outer, int64 length, int64 inner, int64 segments, int64 team, Phase phase,
                const int64* lengths, Summary* summaries, int64 scale_bits, const T* head,
                const T* result, T* out) {
  const double scale = from_bytes<double>(scale_bits);
  share_out({outer, length, inner, segments, team, lengths}, [&](const Member& member) {
    double total = 0;
    if (phase == kFinish) {
      member.each_summary([&](int64 i) { total += summaries[i].total; });
    } else {
      member.each_element(
          [&](int64 i) { total += Function::term(value_of(head[i]), value_of(result[i])); });
    }
    total = member.sum(total);
    if (phase == kSummarise) return member.publish(summaries, {0, total});

    member.each_element([&](int64 i) {
      const double gradient = Function::gradient(value_of(head[i]), value_of(result[i]), total);
      out[i] = static_cast<T>(gradient * scale);
    });
    member.clear_the_rest(out);
  });
}

}  // namespace softmax
