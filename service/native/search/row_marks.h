// What a probe has done with the few rows that it has looked at. A row can be met in two lists.
#pragma once

#include <bit>

#include "search/nearest.h"

namespace nearkin {

struct Marks {
  bool is_counted = false, is_left_out = false;
  uint32_t candidate = 0;  // its number among the probe's candidates, from 1; or 0
};

// A hash table with open addressing, at most half full.
class RowMarks {
 public:
  void clear() { resize(kFirstSlots); }

  // The reference lasts until the next call.
  Marks& operator[](RowAddress row) {
    if (2 * rows_ >= slots_.size()) grow();
    return find(row).marks;
  }

 private:
  static constexpr size_t kFirstSlots = 256;

  struct Slot {
    RowAddress row{0, -1};
    Marks marks;
  };

  Slot& find(RowAddress row) {
    size_t at = std::bit_cast<uint64_t>(row) * 0x9e3779b97f4a7c15 >> shift_;
    while (slots_[at].row.selection >= 0 && slots_[at].row != row)
      at = (at + 1) & (slots_.size() - 1);
    rows_ += slots_[at].row.selection < 0;
    slots_[at].row = row;
    return slots_[at];
  }

  void resize(size_t slots) {
    slots_.assign(slots, {}), rows_ = 0, shift_ = std::countl_zero(slots) + 1;
  }

  void grow() {
    old_.swap(slots_);
    resize(4 * old_.size());
    for (const Slot& slot : old_) {
      if (slot.row.selection >= 0) find(slot.row) = slot;
    }
  }

  std::vector<Slot> slots_, old_;
  size_t rows_, shift_;
};

}  // namespace nearkin
