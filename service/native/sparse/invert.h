// Builds a sparse field's postings from its rows.
#pragma once

#include "sparse/field.h"

namespace nearkin {

// The terms of some rows. Each row has `parts` parts, which in text are its metadata fields.
struct TermsByRow {
  std::span<const uint32_t> terms;  // each as its rank among the distinct ones
  size_t distinct;
  std::span<const uint32_t> sizes;  // how many terms each part of each row has
  size_t parts;
  const float* values;  // one for each of `terms`, unless it is text
  bool is_text;         // whose values are how often a row has each term
};

struct Inverted {
  std::vector<uint32_t> starts, rows, last_rows, lengths;
  std::vector<float> values, peaks;
  std::vector<uint16_t> parts;  // per posting, a bit for each part that has the term; or empty
  float mean_length = 0;
};

Inverted invert(const TermsByRow& given);

}  // namespace nearkin
