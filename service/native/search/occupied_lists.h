// The lists that hold a probe's selected rows. They are few if a filter follows the vectors.
#pragma once

#include "search/selection.h"

namespace nearkin {

// A scan of these lists meets every selected row. A few of them may have none.
struct OccupiedLists {
  // Of the selections with these numbers. It takes a pass over their rows, and one over the lists.
  OccupiedLists(const Model& model, const std::vector<Selection>& selections,
                std::span<const uint32_t> numbers);

  std::vector<uint8_t> flags;  // for each list
  size_t entries = 0;          // in those lists, selected or not
};

}  // namespace nearkin
