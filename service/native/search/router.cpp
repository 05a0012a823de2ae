#include "search/router.h"

namespace nearkin {
namespace {

// The lists that are ranked at first, and for each one that is handed out.
constexpr size_t kFirstRanked = 280, kRankedPerList = 26;

}  // namespace

void Tournament::enter_block(const float* keys) {
  if (blocks_ % 16 == 0) {
    if (minima_.size() == blocks_) minima_.resize(blocks_ + 16);
    std::fill_n(&minima_[blocks_], 16, kInfinity);
  }
  minima_[blocks_] = kernels().summarize(keys + blocks_ * kBlockRows, 1).least;
  blocks_++;
}

void Router::reset(const Model& model, Lookup& lookup) {
  model_ = &model, lookup_ = &lookup;
  lists_.clear(), groups_.clear(), first_lists_.clear();
  keys_ = lookup.ranks.keys.data();
  Tournament& ranked = model.groups() ? groups_ : lists_;
  for (size_t first = 0; first < lookup.ranks.keys.size(); first += kBlockRows) {
    ranked.enter_block(keys_);
    if (!model.groups()) first_lists_.push_back(first);
  }
  popped_ = 0, ranked_ = model.groups() ? 0 : model.lists();
  next_group_ = model.groups() ? groups_.pop(keys_) : Popped{0, kInfinity};
}

RankedList Router::pop() {
  const size_t wanted = kFirstRanked + kRankedPerList * popped_++;
  while (ranked_ < wanted && next_group_.key < kInfinity) rank_next_group();
  if (!lists_.blocks()) return {0, kInfinity};
  const auto [slot, key] = lists_.pop(keys_);
  return {uint32_t(first_lists_[slot / kBlockRows] + slot % kBlockRows), key};
}

void Router::rank_next_group() {
  const Codes& codes = *model_->groups();
  const size_t group = next_group_.slot, end = codes.start(group + 1);
  next_group_ = groups_.pop(lookup_->ranks.keys.data());
  const size_t after = next_group_.key < kInfinity ? next_group_.slot : group;
  const Blocks ahead{codes.address(codes.start(after)),
                     std::min(kRunRows, codes.start(after + 1) - codes.start(after))};
  const Scan scan = model_->scan(0, lookup_->ranks.bases[group], *lookup_);
  for (size_t first = codes.start(group); first < end; first += kRunRows) {
    const size_t count = std::min(kRunRows, end - first), slot = lists_.blocks() * kBlockRows;
    if (scanned_keys_.size() < slot + kRunRows) scanned_keys_.resize(2 * slot + kRunRows);
    keys_ = scanned_keys_.data();
    model_->scan_kernel()(scan, {codes.address(first), count}, ahead, keys_ + slot);
    for (size_t done = 0; done < count; done += kBlockRows) {
      lists_.enter_block(keys_);
      first_lists_.push_back(first + done);
    }
    ranked_ += count;
  }
}

bool Router::has_tight_list_within(float key) const {
  for (size_t block = 0; block < lists_.blocks(); block++) {
    const uint64_t tight = model_->tight_lists(first_lists_[block]);
    if (tight && tight & kernels().within(keys_ + block * kBlockRows, key)) return true;
  }
  return false;
}

}  // namespace nearkin
