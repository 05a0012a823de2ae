// Hands out a model's lists, nearest first.
#pragma once

#include <span>

#include "kernels/dispatch.h"
#include "search/block_queue.h"

namespace nearkin {

// A list, and the key by which it is ranked.
struct RankedList {
  uint32_t list;
  float key;
};

// Most queries want a few lists, so nothing is sorted: a tournament keeps the least key of each
// block of 64. A key that has been handed out becomes infinite.
class Tournament {
 public:
  void clear() { blocks_ = 0; }
  void enter_block(float least_key);
  size_t blocks() const { return blocks_; }
  Popped pop(float* keys) { return kernels().pop_least(keys, minima_.data(), blocks_); }
  // Hands out the key in this slot, whether or not it is the least.
  float take(float* keys, size_t slot);

 private:
  size_t blocks_ = 0;
  Buffer<float> minima_;  // padded to a multiple of 16 with infinity
};

// Where lists are in groups, only those of the nearest groups are ranked, and more groups as the
// search goes on, until none is left.
class Router {
 public:
  void reset(const Model& model, Lookup& lookup);
  // The key is infinite once the lists have run out.
  RankedList pop();

  // Of the lists that are ranked and not handed out; infinite elsewhere. They fill whole blocks.
  std::span<const float> keys() const { return {keys_, lists_.blocks() * kBlockRows}; }
  // Hands out, ahead of their turn, the tight lists among those whose keys are at most this.
  std::vector<RankedList> take_tight_lists(float most_key);

 private:
  void queue_groups();
  bool rank_more();

  const Model* model_;
  Lookup* lookup_;
  Tournament lists_, groups_;
  float* keys_;
  BlockQueue queue_;                   // of the nearest groups
  std::vector<uint32_t> first_lists_;  // of each block
  size_t ranked_, popped_;
};

}  // namespace nearkin
