// The rows of a segment that are in a namespace, are live, and match a filter.
#pragma once

#include "filter/filter.h"

namespace nearkin {

class SelectedRows {
 public:
  // The rows of a mask, of which there are `count`, in a segment of `size` rows.
  SelectedRows(size_t size, Mask mask, size_t count);

  // Those of the namespace that match the filter, if there is one. `owner` keeps alive all that the
  // target refers to.
  SelectedRows(Target& target, const Filter* filter, std::shared_ptr<const void> owner);

  // Whether it has every row of its segment, so that no row needs a test.
  bool is_whole() const { return !matcher_ && !mask_.bytes && range_.size() == size_; }

  // No position is out of bounds: one past the segment's end is just not selected.
  bool contains(uint32_t position) const { return keep(&position, 1); }

  // Clears bit i of `bits` unless positions[i] is selected. It reads only the positions whose bits
  // are set, and costs less for each than `contains` does.
  uint64_t keep(const uint32_t* positions, uint64_t bits) const;

  // Visits each selected row once, in no set order, and at most 64 at a time.
  void for_each_chunk(const Visit& visit) const;

  // About how many tests of a row that takes.
  size_t listing_cost() const;

  // Finds its rows once and for all, unless they are too many to keep. Its count is then exact.
  void list_if_few();

  size_t exact_count() const;
  size_t most_bytes() const;              // that it holds, even once it is listed
  size_t size() const { return size_; }   // of its segment
  Range range() const { return range_; }  // in which they all lie

  // Of its rows. Where counting would take a pass over many, it is an estimate, which is not zero.
  size_t count = 0;

 private:
  void estimate_count(Allowance& allowance);
  bool samples_runs() const;
  size_t count_in_sample(size_t sample) const;
  void walk(const Visit& visit) const;
  void list();

  size_t size_;
  Range range_;
  Mask mask_;
  MatcherPtr matcher_;  // null if all rows match
  bool is_counted_ = true;
  std::shared_ptr<const std::vector<uint32_t>> listed_;
  std::shared_ptr<const void> owner_;
};

}  // namespace nearkin
