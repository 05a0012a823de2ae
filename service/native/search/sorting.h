// Sorting by a float, for the short lists of a search.
#pragma once

#include <algorithm>
#include <span>

#include "buffer.h"
#include "kernels/dispatch.h"

namespace nearkin {

// Comparison sorts spend their time on mispredicted branches. So a few values are sorted by
// counting those that are less than each, and more are first split, with no branch, around a pivot.
template <class T>
void sort_by(std::span<T> values, float T::* key) {
  constexpr size_t kMostCounted = 96;
  const size_t count = values.size();
  if (count > kMostCounted) {
    const float a = values[count / 4].*key, b = values[count / 2].*key, c = values.back().*key;
    const float pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    size_t less = 0;
    for (T& value : values) {
      const bool is_less = value.*key < pivot;
      std::swap(value, values[less]), less += is_less;
    }
    // Lopsided splits, as of many ties, would take quadratic time.
    if (std::min(less, count - less) < count / 32) return void(std::ranges::sort(values, {}, key));
    return sort_by(values.first(less), key), sort_by(values.subspan(less), key);
  }
  alignas(64) float keys[kMostCounted];
  alignas(64) int32_t ranks[kMostCounted];
  uint16_t tied[kMostCounted];
  T unsorted[kMostCounted];
  for (size_t i = 0; i < count; i++) unsorted[i] = values[i], keys[i] = values[i].*key, tied[i] = 0;
  std::fill(keys + count, keys + round_up(count, 16), kInfinity);
  kernels().count_less(keys, count, ranks);
  for (size_t i = 0; i < count; i++) values[ranks[i] + tied[ranks[i]]++] = unsorted[i];
}

}  // namespace nearkin
