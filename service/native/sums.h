// A float sum in independent lanes, which the compiler can vectorize.
#pragma once

#include <cmath>

#include "kernels/dispatch.h"

namespace nearkin {

template <class Summand>
float sum_of(size_t count, Summand summand) {
  float lanes[16] = {}, sum = 0;
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    for (size_t lane = 0; lane < 16; lane++) lanes[lane] += summand(i + lane);
  }
  for (; i < count; i++) sum += summand(i);
  for (const float lane : lanes) sum += lane;
  return sum;
}

inline float dot(const float* a, const float* b, size_t count) {
  return kernels().dot(a, b, count);
}

// What scales a vector of this squared length to unit length. A zero vector stays so.
inline float inverse_length(float square) { return square == 0 ? 0 : 1 / std::sqrt(square); }

}  // namespace nearkin
