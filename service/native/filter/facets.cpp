#include "filter/facets.h"

#include <map>

namespace nearkin {
namespace {

// With more terms than this for each row, clearing a counter for every term would cost the most.
constexpr size_t kMostCountersEach = 256;

}  // namespace

TermCounts count_terms(const SelectedRows& rows, const Postings& postings,
                       const std::string& prefix) {
  Allowance unbounded(SIZE_MAX);
  const Column* column = postings.column(prefix, unbounded);
  if (!column) return {};
  const Range terms = column->terms();
  TermCounts found;
  auto note = [&](uint32_t number, uint32_t count) {
    if (count) found.ranks.push_back(terms.first + number), found.counts.push_back(count);
  };
  auto count_into = [&](auto& counts) {
    rows.for_each_chunk([&](std::span<const uint32_t> positions) {
      column->for_each_term(positions, [&](uint32_t number) { counts[number]++; });
    });
  };

  if (rows.is_whole() && column->is_single()) {
    for (uint32_t rank = terms.first; rank < terms.end; rank++) {
      note(rank - terms.first, postings.rows_of({rank, rank + 1}).size());
    }
  } else if (terms.size() > kMostCountersEach * rows.count) {
    std::map<uint32_t, uint32_t> counts;
    count_into(counts);
    for (const auto& [number, count] : counts) note(number, count);
  } else {
    std::vector<uint32_t> counts(terms.size());
    count_into(counts);
    for (uint32_t number = 0; number < terms.size(); number++) note(number, counts[number]);
  }
  return found;
}

}  // namespace nearkin
