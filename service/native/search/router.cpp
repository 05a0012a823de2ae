#include "search/router.h"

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

bool Router::has_tight_list_within(float key) const {
  for (size_t block = 0; block < lists_.blocks(); block++) {
    const uint64_t tight = model_->tight_lists(first_lists_[block]);
    if (tight && tight & kernels().within(keys_ + block * kBlockRows, key)) return true;
  }
  return false;
}

}  // namespace nearkin
