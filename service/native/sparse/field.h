// A sparse field: for each term, the rows that have it and its value in each. A term is an index of
// a sparse vector, or the hash of a word. The arrays are listed in storage/segments/sparse.py.
#pragma once

#include <algorithm>
#include <span>

#include "storage/region.h"

namespace nearkin {

// BM25's factor for a word that occurs `count` times in a row of `length` words. It is under 1.
struct Saturation {
  static constexpr float kK1 = 1.5, kB = 0.75;

  explicit Saturation(float mean_length) : per_word(kK1 * kB / mean_length) {}

  float operator()(float count, uint32_t length) const {
    return count / (count + kK1 * (1 - kB) + per_word * length);
  }

  float per_word;
};

// Of each block of this many postings, a search can know two things without reading them: its last
// row, and its peak. That is the greatest magnitude of a value or, in text, of a saturation at the
// field's mean length. Blocks take no notice of where one term's postings end.
constexpr size_t kBlockPostings = 32;

// Some of a field's postings, by their numbers.
struct PostingRange {
  size_t first = 0, end = 0;

  size_t size() const { return end - first; }
};

struct SparseField {
  RegionPtr terms, starts, rows, values, last_rows, peaks, lengths;
  bool has_bytes;     // whether the values are counts that each fit a byte, rather than floats
  float mean_length;  // of the rows that have words; 0 if the field is not text
  bool has_negatives;

  // Steps that bring near what `find` will read. Each is best taken for all terms before the next.
  static constexpr size_t kPrefetchSteps = 3;
  void prefetch(uint64_t term, size_t step) const;

  // The term's postings in the rows from `first_row` to before `end_row`. Their rows, values and
  // blocks have been verified, and may be read through the arrays' addresses.
  PostingRange find(uint64_t term, uint32_t first_row, uint32_t end_row) const;

  size_t row_count() const { return lengths->size() / 4; }
};

template <class T>
const T* address_of(const RegionPtr& region) {
  return reinterpret_cast<const T*>(region->address(0));
}

}  // namespace nearkin
