#include "sparse/invert.h"

#include <cmath>
#include <numeric>

namespace nearkin {
namespace {

// A term while its postings are counted or written.
struct Tally {
  uint32_t last_row = UINT32_MAX, next = 0;
};

// Calls visit(tally, is_new, row, part, index) for each term of each row, where `is_new` says that
// the row has not had the term before.
template <class Visit>
void for_each_term(const TermsByRow& given, std::vector<Tally>& tallies, Visit visit) {
  size_t index = 0;
  for (size_t cell = 0; cell < given.sizes.size(); cell++) {
    const uint32_t row = cell / given.parts, part = cell % given.parts;
    for (const size_t end = index + given.sizes[cell]; index < end; index++) {
      Tally& tally = tallies[given.terms[index]];
      visit(tally, tally.last_row != row, row, part, index);
      tally.last_row = row;
    }
  }
}

void summarize_blocks(Inverted& field) {
  const bool is_text = field.mean_length > 0;
  const Saturation saturate(is_text ? field.mean_length : 1);
  for (size_t first = 0; first < field.rows.size(); first += kBlockPostings) {
    const size_t end = std::min(first + kBlockPostings, field.rows.size());
    float peak = 0;
    for (size_t at = first; at < end; at++) {
      const float value = field.values[at];
      peak = std::max(peak,
                      is_text ? saturate(value, field.lengths[field.rows[at]]) : std::abs(value));
    }
    field.last_rows.push_back(field.rows[end - 1]);
    field.peaks.push_back(peak);
  }
}

void check(const TermsByRow& given) {
  const size_t total = std::accumulate(given.sizes.begin(), given.sizes.end(), size_t(0));
  auto is_ranked = [&](uint32_t rank) { return rank < given.distinct; };
  if (given.parts < 1 || given.parts > 16 || total != given.terms.size() || total > UINT32_MAX ||
      !std::ranges::all_of(given.terms, is_ranked)) {
    throw std::invalid_argument("the terms do not fit their rows");
  }
}

}  // namespace

Inverted invert(const TermsByRow& given) {
  check(given);
  Inverted field;
  std::vector<Tally> tallies(given.distinct);
  for_each_term(given, tallies, [](Tally& tally, bool is_new, auto...) { tally.next += is_new; });

  field.starts = {0};
  for (Tally& tally : tallies) {
    const uint32_t start = field.starts.back();
    field.starts.push_back(start + tally.next);
    tally = {.next = start};
  }

  field.rows.resize(field.starts.back());
  field.values.resize(field.rows.size());
  field.parts.resize(given.parts > 1 ? field.rows.size() : 0);
  field.lengths.resize(given.sizes.size() / given.parts);
  auto post = [&](Tally& tally, bool is_new, uint32_t row, uint32_t part, size_t index) {
    const size_t at = (tally.next += is_new) - 1;
    field.rows[at] = row;
    field.values[at] += given.is_text ? 1 : given.values[index];
    if (given.parts > 1) field.parts[at] |= 1 << part;
    field.lengths[row]++;
  };
  for_each_term(given, tallies, post);

  if (given.is_text) {
    const size_t with_words = field.lengths.size() - std::ranges::count(field.lengths, 0);
    field.mean_length = with_words ? 1. * given.terms.size() / with_words : 1;
  }
  summarize_blocks(field);
  return field;
}

}  // namespace nearkin
