// What a probe has done with the few rows that it has looked at. A row can be met in two lists.
#pragma once

#include <bit>

#include "search/nearest.h"

namespace nearkin {

struct Marks {
  bool is_counted = false, is_left_out = false;
  uint32_t candidate = 0;  // its number among the probe's candidates, from 1; or 0
};

// A hash table with open addressing, at most a quarter full.
class RowMarks {
 public:
  void clear() {
    for (const size_t at : used_) slots_[at] = {};
    used_.clear();
    if (slots_.size() > kKeptSlots) resize(kKeptSlots);
  }

  // The reference lasts until the next call.
  Marks& operator[](RowAddress row) {
    if (4 * used_.size() >= slots_.size()) grow();
    return find(row).marks;
  }

 private:
  static constexpr size_t kKeptSlots = 2048;

  struct Slot {
    RowAddress row{0, -1};
    Marks marks;
  };

  Slot& find(RowAddress row) {
    size_t at = std::bit_cast<uint64_t>(row) * 0x9e3779b97f4a7c15 >> shift_;
    while (slots_[at].row.selection >= 0 && slots_[at].row != row)
      at = (at + 1) & (slots_.size() - 1);
    if (slots_[at].row.selection < 0) slots_[at].row = row, used_.push_back(at);
    return slots_[at];
  }

  void resize(size_t slots) {
    slots_.assign(slots, {}), used_.clear(), shift_ = std::countl_zero(slots) + 1;
  }

  void grow() {
    old_.swap(slots_);
    resize(std::max(kKeptSlots, 4 * old_.size()));
    for (const Slot& slot : old_) {
      if (slot.row.selection >= 0) find(slot.row) = slot;
    }
  }

  std::vector<Slot> slots_, old_;
  std::vector<size_t> used_;
  size_t shift_;
};

}  // namespace nearkin
