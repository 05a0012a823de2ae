#include "search/router.h"

#include <cfloat>
#include <utility>

namespace nearkin {
namespace {

// The lists that are ranked at first, and for each one that is handed out.
constexpr size_t kFirstRanked = 190, kRankedPerList = 26;

}  // namespace

void Tournament::enter_block(float least_key) {
  if (blocks_ % 16 == 0) {
    if (minima_.size() == blocks_) minima_.resize(blocks_ + 16);
    std::fill_n(&minima_[blocks_], 16, kInfinity);
  }
  minima_[blocks_++] = least_key;
}

float Tournament::take(float* keys, size_t slot) {
  const float key = std::exchange(keys[slot], kInfinity);
  const size_t block = slot / kBlockRows;
  minima_[block] = kernels().summarize(keys + block * kBlockRows).least;
  return key;
}

void Router::reset(const Model& model, Lookup& lookup) {
  model_ = &model, lookup_ = &lookup;
  lists_.clear(), groups_.clear(), first_lists_.clear(), queue_.clear();
  keys_ = lookup.ranks.keys.data();
  Tournament& ranked = model.groups() ? groups_ : lists_;
  for (size_t first = 0; first < lookup.ranks.keys.size(); first += kBlockRows) {
    ranked.enter_block(kernels().summarize(keys_ + first).least);
    if (!model.groups()) first_lists_.push_back(first);
  }
  popped_ = 0, ranked_ = model.groups() ? 0 : model.lists();
}

RankedList Router::pop() {
  const size_t wanted = std::min(kFirstRanked + kRankedPerList * popped_++, model_->lists());
  while (ranked_ < wanted && rank_more()) continue;
  if (!lists_.blocks()) return {0, kInfinity};
  const auto [slot, key] = lists_.pop(keys_);
  return {uint32_t(first_lists_[slot / kBlockRows] + slot % kBlockRows), key};
}

void Router::queue_groups() {
  const Codes& codes = *model_->groups();
  while (queue_.size() < queue_.wanted()) {
    const auto [group, key] = groups_.pop(lookup_->ranks.keys.data());
    if (key == kInfinity) return;
    for (size_t first = codes.start(group), end = codes.start(group + 1); first < end;
         first += kBlockRows) {
      const uint32_t rows = std::min(kBlockRows, end - first);
      queue_.push({codes.address(first), rows, lookup_->ranks.bases[group]});
      first_lists_.push_back(first);
    }
  }
}

// Returns whether any list was left to rank.
bool Router::rank_more() {
  queue_groups();
  if (queue_.scanned() == queue_.size()) return false;
  queue_.scan(*model_, model_->scan(0, *lookup_), queue_.size());
  keys_ = queue_.estimates(0);
  for (size_t block = lists_.blocks(); block < queue_.scanned(); block++) {
    lists_.enter_block(queue_.summary(block).least);
    ranked_ += queue_[block].rows;
  }
  return true;
}

std::vector<RankedList> Router::take_tight_lists(float most_key) {
  std::vector<RankedList> taken;
  for (size_t block = 0; block < lists_.blocks(); block++) {
    uint64_t tight = model_->tight_lists(first_lists_[block]);
    if (tight) tight &= kernels().within(keys_ + block * kBlockRows, std::min(most_key, FLT_MAX));
    for (; tight; tight &= tight - 1) {
      const uint32_t i = std::countr_zero(tight);
      taken.push_back({first_lists_[block] + i, lists_.take(keys_, block * kBlockRows + i)});
    }
  }
  return taken;
}

}  // namespace nearkin
