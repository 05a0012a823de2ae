// Fusion: one ranking from those of a search's parts, whose scores are on different scales.
#pragma once

#include <optional>
#include <span>

#include "storage/texts.h"

namespace nearkin {

// Rows' packed addresses, and their distances, which rise. A distance may be a negated score.
using Ranking = std::pair<std::vector<int64_t>, std::vector<float>>;

struct FusedPart {
  Ranking head;  // its best few rows, the same however deep or narrow the search then goes
  std::optional<Ranking> rows;  // the rows to rank, unless they are those of the head
  float weight;
  bool ends_at_zero;  // whether its head is short because no other row has a score
};

// The best k of the parts' `rows`, by fused score and then id, with each score negated. `ids` has
// the column of each segment.
//
// A part gives a row a share of its weight: all of it to its best row, and less the farther behind
// that a row is, measured by the spread of its head. A row's score is the sum of what it gets in
// the heads or, if that is more, the most that it gets from any one part. So the score does not
// depend on how many rows were asked for, and pages and groups are all cut from one ranking.
Ranking fuse(std::span<const FusedPart> parts, std::span<const Texts* const> ids, size_t k);

}  // namespace nearkin
