#include "filter/column.h"

#include <numeric>

namespace nearkin {
namespace {

// A number for every row is worth its room if at least one row in this many has a term.
constexpr size_t kDenseFrom = 8;

}  // namespace

Column::Column(Range terms, const std::function<Run(uint32_t)>& rows_of, size_t rows)
    : terms_(terms) {
  std::vector<Pairs::Pair> pairs;
  for (uint32_t number = 0; number < terms.size(); number++) {
    uint32_t last = -1;
    for (const uint32_t position : rows_of(terms.first + number).read()) {
      if (position >= rows) throw Damaged("the postings do not fit their rows");
      if (position == last) {
        is_single_ = false;
      } else {
        pairs.push_back({last = position, number});
      }
    }
  }
  const bool is_held = pairs.size() * kDenseFrom >= rows &&
                       (terms.size() <= UINT8_MAX    ? hold_one_each<uint8_t>(pairs, rows)
                        : terms.size() <= UINT16_MAX ? hold_one_each<uint16_t>(pairs, rows)
                                                     : hold_one_each<uint32_t>(pairs, rows));
  if (!is_held) hold_pairs(pairs, rows);
}

// Fails if a row has several terms.
template <class Number>
bool Column::hold_one_each(const std::vector<Pairs::Pair>& pairs, size_t rows) {
  const Number none = terms_.size();
  std::vector<Number> numbers(rows, none);
  for (const auto [position, number] : pairs) {
    if (numbers[position] != none) return false;
    numbers[position] = number;
  }
  held_ = std::move(numbers);
  return true;
}

void Column::hold_pairs(const std::vector<Pairs::Pair>& pairs, size_t rows) {
  const int shift = std::bit_width(rows / (2 * pairs.size() + 1));
  // Each bucket is counted two places on, so that filling it leaves its end in the next one's
  // place.
  Pairs held{shift, std::vector<uint32_t>((rows >> shift) + 3), pairs};
  for (const auto pair : pairs) held.starts[(pair.position >> shift) + 2]++;
  std::partial_sum(held.starts.begin(), held.starts.end(), held.starts.begin());
  Bitmap seen({0, uint32_t(rows)});
  for (const auto pair : pairs) {
    held.pairs[held.starts[(pair.position >> shift) + 1]++] = pair;
    is_single_ &= seen.add(pair.position);
  }
  held_ = std::move(held);
}

}  // namespace nearkin
