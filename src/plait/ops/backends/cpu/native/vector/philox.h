// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), on one counter or a register of them.
#pragma once

#include <cstdint>

namespace plait::vector {
namespace {

// Each word is the low half of 64 bits, and its high half is ignored. `multiply` gives
// the whole product of such a word and a constant.
template <class Word>
[[gnu::always_inline]] inline void philox_rounds(Word (&words)[4], uint64_t key, auto multiply) {
  auto& [c0, c1, c2, c3] = words;
  uint64_t k0 = key, k1 = key >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const Word p0 = multiply(c0, 0xD2511F53), p1 = multiply(c2, 0xCD9E8D57);
    c0 = (p1 >> 32) ^ (c1 ^ k0);
    c1 = p1;
    c2 = (p0 >> 32) ^ (c3 ^ k1);
    c3 = p0;
  }
}

}  // namespace
}  // namespace plait::vector
