// The rows of a segment that a search may return: those that are live and match its filter.
#pragma once

#include <functional>
#include <span>

#include "search/segment.h"

namespace nearkin {

// The positions from `first` up to `end`.
struct Range {
  uint32_t first, end;

  size_t size() const { return end - first; }
  bool contains(uint32_t position) const { return position - first < end - first; }
};

class Selection {
 public:
  using Visit = std::function<void(std::span<const uint32_t> positions)>;

  // The rows of the mask that lie in the range, of which there are `count`.
  Selection(std::shared_ptr<const SegmentView> segment, Mask rows, Range range, size_t count);

  // Whether it has every row of its segment, so that no row needs a test.
  bool is_whole() const { return !rows_.bytes && range_.size() == segment->rows(); }

  // No position is out of bounds: one past the segment's end is just not selected.
  bool contains(uint32_t position) const { return keep(&position, 1); }

  // Clears bit i of `bits` unless positions[i] is selected. It reads only the positions whose bits
  // are set, and costs less for each than `contains` does.
  uint64_t keep(const uint32_t* positions, uint64_t bits) const;

  // Visits each selected row once, in no set order, and at most 64 at a time.
  void for_each_chunk(const Visit& visit) const;

  std::shared_ptr<const SegmentView> segment;
  size_t count;           // of its rows; an estimate where counting would take a pass over them
  Mask entries{nullptr};  // of its rows in the dense field; only a probe reads it

 private:
  Mask rows_;
  Range range_;
};

}  // namespace nearkin
