// Hands out a model's lists, nearest first.
#pragma once

#include <vector>

#include "buffer.h"
#include "kernels/dispatch.h"

namespace nearkin {

// A list, and the key by which it is ranked.
struct RankedList {
  uint32_t list;
  float key;  // infinite once the lists have run out
};

// Most queries want a few lists, so nothing is sorted: a tournament keeps the least key of
// every 64. The key of a list that has been handed out becomes infinite.
class ListQueue {
 public:
  void reset(Buffer<float>& keys) {
    keys_ = keys.data();
    const size_t groups = keys.size() / 64;
    winners_.resize(groups);
    least_keys_.assign(round_up(groups, 16), kInfinity);
    for (size_t group = 0; group < groups; group++) replay(group);
  }

  RankedList pop() {
    const size_t group = kernels().least(least_keys_.data(), least_keys_.size());
    const RankedList ranked{winners_[group], least_keys_[group]};
    keys_[ranked.list] = kInfinity;
    replay(group);
    return ranked;
  }

 private:
  void replay(size_t group) {
    winners_[group] = 64 * group + kernels().least(keys_ + 64 * group, 64);
    least_keys_[group] = keys_[winners_[group]];
  }

  float* keys_;
  std::vector<uint32_t> winners_;
  Buffer<float> least_keys_;
};

}  // namespace nearkin
