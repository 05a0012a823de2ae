#include "filter/selected_rows.h"

namespace nearkin {
namespace {

// A count is estimated from a sample of the candidates, which grows until it has enough matches.
// Where the candidates are hardly more than the sample, they are all tested.
constexpr size_t kFirstSample = 64, kSampleGrowth = 4, kEnoughMatches = 16;

// Candidates that repeat inflate an estimate, so the whole range is sampled in their place if they
// are at least one in this many of its rows.
constexpr size_t kDenseRepeats = 32;

constexpr size_t kMostListed = 1 << 15;

}  // namespace

SelectedRows::SelectedRows(size_t size, Mask mask, size_t count)
    : count(count), size_(size), range_{0, uint32_t(size)}, mask_(std::move(mask)) {
  if (!mask_.covers(size)) throw std::invalid_argument("a mask is short");
  while (range_.size() && !mask_.has(range_.first)) range_.first++;
  while (range_.size() && !mask_.has(range_.end - 1)) range_.end--;
}

SelectedRows::SelectedRows(Target& target, const Filter* filter, std::shared_ptr<const void> owner)
    : size_(target.segment.ids->size()),
      range_(target.range),
      mask_(target.segment.live),
      owner_(std::move(owner)) {
  if (filter && range_.size()) matcher_ = filter->match(target);
  if (matcher_ && matcher_->matches_none()) range_ = {}, matcher_ = nullptr;
  if (matcher_ && matcher_->matches_all()) matcher_ = nullptr;
  const bool is_unbounded = range_.size() == size_;
  if (!matcher_ && (is_unbounded || !mask_.bytes || !range_.size())) {
    count = is_unbounded ? target.segment.live_count : range_.size();
  } else if (matcher_ && is_unbounded && !mask_.bytes && matcher_->candidates.all_match &&
             !matcher_->candidates.may_repeat) {
    count = matcher_->candidates.count;
  } else {
    estimate_count(target.allowance);
  }
}

uint64_t SelectedRows::keep(const uint32_t* positions, uint64_t bits) const {
  bits = keep_if(positions, bits, [&](uint32_t position) {
    return range_.contains(position) && mask_.has(position);
  });
  return matcher_ && bits ? matcher_->keep(positions, bits) : bits;
}

void SelectedRows::for_each_chunk(const Visit& visit) const {
  if (!count) return;
  if (!listed_) return walk(visit);
  for (size_t first = 0; first < count; first += 64) {
    visit({listed_->data() + first, std::min<size_t>(64, count - first)});
  }
}

size_t SelectedRows::listing_cost() const {
  if (listed_ || !matcher_) return count;
  return std::min(matcher_->candidates.count, range_.size()) * matcher_->tests;
}

void SelectedRows::list_if_few() {
  if (matcher_ && !listed_ && count <= kMostListed) list();
}

size_t SelectedRows::exact_count() const {
  if (is_counted_) return count;
  if (!matcher_) return mask_.count_between(range_.first, range_.end);
  size_t total = 0;
  for_each_chunk([&](std::span<const uint32_t> positions) { total += positions.size(); });
  return total;
}

size_t SelectedRows::most_bytes() const {
  return (matcher_ ? matcher_->total_bytes() : 0) +
         8 * (listed_ ? count : std::min(count, kMostListed));
}

void SelectedRows::estimate_count(Allowance& allowance) {
  const size_t candidates = samples_runs() ? matcher_->candidates.count : range_.size();
  const size_t tests = matcher_ ? matcher_->tests : 1;
  for (size_t sample = kFirstSample; sample * kSampleGrowth < candidates; sample *= kSampleGrowth) {
    allowance.spend(sample * tests);
    if (const size_t found = count_in_sample(sample); found >= kEnoughMatches) {
      count = candidates * found / sample, is_counted_ = false;
      return;
    }
  }
  allowance.spend(candidates * tests);
  list();
}

bool SelectedRows::samples_runs() const {
  if (!matcher_) return false;
  const Candidates& candidates = matcher_->candidates;
  return candidates.count * (candidates.may_repeat ? kDenseRepeats : 1) < range_.size();
}

// It takes one candidate from each of equal stretches, at a place in it that no pattern predicts.
// The sample must be a multiple of 64.
size_t SelectedRows::count_in_sample(size_t sample) const {
  const bool is_of_runs = samples_runs();
  const size_t candidates = is_of_runs ? matcher_->candidates.count : range_.size();
  size_t found = 0, run = 0, before_run = 0;
  uint32_t positions[64];
  for (size_t i = 0; i < sample; i++) {
    const uint64_t fraction = uint32_t(i * i * 0x9E3779B9) >> 16;
    const size_t place = (i + fraction * 0x1p-16) * candidates / sample;
    if (is_of_runs) {
      const std::vector<Run>& runs = matcher_->candidates.runs;
      while (place - before_run >= runs[run].size()) before_run += runs[run++].size();
      positions[i % 64] = runs[run][place - before_run];
    } else {
      positions[i % 64] = range_.first + place;
    }
    if (i % 64 == 63) found += std::popcount(keep(positions, ~0ull));
  }
  return found;
}

void SelectedRows::walk(const Visit& visit) const {
  (matcher_ ? matcher_ : match_all(range_))->for_each_chunk(range_, mask_, visit);
}

void SelectedRows::list() {
  auto rows = std::make_shared<std::vector<uint32_t>>();
  walk([&](std::span<const uint32_t> positions) {
    rows->insert(rows->end(), positions.begin(), positions.end());
  });
  count = rows->size(), is_counted_ = true;
  listed_ = std::move(rows);
}

}  // namespace nearkin
