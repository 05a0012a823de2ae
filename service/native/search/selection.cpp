#include "search/selection.h"

namespace nearkin {

Selection::Selection(std::shared_ptr<const SegmentView> segment, Mask rows, Range range,
                     size_t count)
    : segment(std::move(segment)), count(count), rows_(std::move(rows)), range_(range) {
  if (range.first > range.end || range.end > this->segment->rows() || !rows_.covers(range.end)) {
    throw std::invalid_argument("a selection does not fit its segment");
  }
}

uint64_t Selection::keep(const uint32_t* positions, uint64_t bits) const {
  for (uint64_t left = bits; left; left &= left - 1) {
    const int i = std::countr_zero(left);
    bits ^= uint64_t(!(range_.contains(positions[i]) && rows_.has(positions[i]))) << i;
  }
  return bits;
}

void Selection::for_each_chunk(const Visit& visit) const {
  uint32_t positions[64];
  size_t held = 0;
  for (size_t first = range_.first; first < range_.end; first += 64) {
    for (uint64_t bits = rows_.bits(first, std::min<size_t>(64, range_.end - first)); bits;
         bits &= bits - 1) {
      positions[held++] = first + std::countr_zero(bits);
      if (held == 64) visit({positions, held}), held = 0;
    }
  }
  if (held) visit({positions, held});
}

}  // namespace nearkin
