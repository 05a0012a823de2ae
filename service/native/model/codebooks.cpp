#include "model/codebooks.h"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.h"

namespace nearkin {

Codebooks::Codebooks(const float* values, size_t codewords, std::vector<uint32_t> bounds,
                     size_t axes, const float* rotation)
    : codewords_(codewords),
      axes_(axes),
      bounds_(std::move(bounds)),
      fine_codebooks_(values, values + codewords * bounds_.back()) {
  const size_t columns = bounds_.back();
  if (rotation) rotation_.emplace(rotation, columns, axes);
  if (has_nibbles() && slices() % 2) bounds_.push_back(columns);
  codebooks_.resize(columns * codewords);
  for (size_t column = 0; column < columns; column++) {
    float largest = 1e-20f;
    for (size_t e = 0; e < codewords; e++) {
      largest = std::max(largest, std::abs(values[e * columns + column]));
    }
    column_scales_.push_back(largest / 127);
    for (size_t e = 0; e < codewords; e++) {
      codebooks_[column * codewords + e] = std::lrint(values[e * columns + column] / largest * 127);
    }
  }
  for (size_t slice = 0; slice < slices(); slice++) {
    float longest = 0;
    for (size_t e = 0; e < codewords; e++) {
      float square = 0;
      for (size_t c = bounds_[slice]; c < bounds_[slice + 1]; c++) {
        square += std::pow(codebooks_[c * codewords + e] * column_scales_[c], 2.f);
      }
      longest = std::max(longest, square);
    }
    longest_squares_.push_back(longest);
  }
}

void Codebooks::fill(const float* rotated, Tables& tables) const {
  const size_t count = bounds_.back();
  tables.columns.resize(rotation_ ? rotation_->padded_outputs() : count);
  tables.weights.resize(count);
  tables.bytes.resize(slices() * codewords_);
  float *columns = tables.columns.data(), *weights = tables.weights.data();
  if (rotation_) {
    rotation_->multiply(rotated, columns);
  } else {
    for (size_t c = 0; c < count; c += axes_) {
      std::copy_n(rotated, std::min(axes_, count - c), columns + c);
    }
  }

  // No inner product exceeds the query's length in its slice times that of the longest codeword.
  float widest = 1e-30f;
  for (size_t slice = 0; slice < slices(); slice++) {
    float square = 0;
    for (size_t c = bounds_[slice]; c < bounds_[slice + 1]; c++) square += columns[c] * columns[c];
    widest = std::max(widest, square * longest_squares_[slice]);
  }
  tables.step = std::sqrt(widest) / 127;
  const float inverse = 1 / tables.step, *scales = column_scales_.data();
  for (size_t c = 0; c < count; c++) weights[c] = columns[c] * scales[c] * inverse;
  kernels().fill_tables(weights, bounds_.data(), slices(), codebooks_.data(), codewords_,
                        tables.bytes.data());
}

float Codebooks::sum_finely(const uint8_t* code, const Tables& tables) const {
  const float* columns = tables.columns.data();
  float total = 0;
  for (size_t slice = 0; slice < slices(); slice++) {
    const size_t number = has_nibbles() ? code[slice / 2] >> (slice % 2 * 4) & 15 : code[slice];
    const float* codeword = &fine_codebooks_[number * bounds_.back()];
    float sum = 0;
    for (size_t c = bounds_[slice]; c < bounds_[slice + 1]; c++) sum += columns[c] * codeword[c];
    total += sum;
  }
  return total;
}

}  // namespace nearkin
