// The n-th smallest of the values offered so far, or infinity before there are n.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "buffer.h"
#include "kernels/dispatch.h"

namespace nearkin {

class NthSmallest {
 public:
  void reset(size_t n) {
    n_ = n, heap_.clear(), value_ = kInfinity;
    if (n <= std::size(sorted_)) std::fill_n(sorted_, round_up(n, 16), kInfinity);
  }
  float value() const { return value_; }

  // Offers those of a block's estimates that have a bit in `rows`.
  void offer(const float* estimates, uint64_t rows) {
    if (n_ <= std::size(sorted_)) {
      kernels().keep_least(estimates, rows, sorted_, round_up(n_, 16));
      value_ = sorted_[n_ - 1];
    } else {
      for (; rows; rows &= rows - 1) offer_to_heap(estimates[std::countr_zero(rows)]);
    }
  }

 private:
  void offer_to_heap(float value) {
    if (value >= value_) return;
    if (heap_.size() < n_) {
      heap_.push_back(value);
      if (heap_.size() < n_) return;
      std::make_heap(heap_.begin(), heap_.end());
    } else {
      size_t hole = 0;
      for (size_t child = 1; child < n_; hole = child, child = 2 * hole + 1) {
        child += child + 1 < n_ && heap_[child + 1] > heap_[child];
        if (heap_[child] <= value) break;
        heap_[hole] = heap_[child];
      }
      heap_[hole] = value;
    }
    value_ = heap_[0];
  }

  size_t n_;
  alignas(64) float sorted_[256];  // for a small n; a larger one needs the heap
  std::vector<float> heap_;
  float value_;
};

}  // namespace nearkin
