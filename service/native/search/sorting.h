// Sorting by a float, for the short lists of a search.
#pragma once

#include <algorithm>

#include "buffer.h"
#include "kernels/dispatch.h"

namespace nearkin {

// Comparison sorts spend their time on mispredicted branches, so a few values are sorted by
// counting those that are less than each.
template <class T>
void sort_by(std::vector<T>& values, float T::* key) {
  constexpr size_t kMostCounted = 320;
  const size_t count = values.size();
  if (count > kMostCounted) return void(std::ranges::sort(values, {}, key));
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
