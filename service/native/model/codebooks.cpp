#include "model/codebooks.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/dispatch.h"

namespace nearkin {
namespace {

// Weights are first rounded to this many binary places of a step.
constexpr int kFineShift = 14;

}  // namespace

Codebooks::Codebooks(const float* values, size_t codewords, std::vector<uint32_t> bounds,
                     size_t axes, const float* rotation)
    : codewords_(codewords),
      axes_(axes),
      bounds_(std::move(bounds)),
      fine_codebooks_(values, values + codewords * bounds_.back()) {
  const size_t columns = bounds_.back();
  if (rotation) rotation_.emplace(rotation, columns, axes);
  if (has_nibbles() && slices() % 2) bounds_.push_back(columns);
  quad_bounds_.push_back(0);
  for (size_t slice = 0; slice < slices(); slice++) {
    quad_bounds_.push_back(quad_bounds_.back() + (bounds_[slice + 1] - bounds_[slice] + 3) / 4);
  }
  const size_t padded = 4 * quad_bounds_.back();
  codebooks_.assign(padded * codewords, 128);
  column_scales_.resize(padded), padded_columns_.resize(padded);
  for (size_t slice = 0; slice < slices(); slice++) {
    std::vector<float> squares(codewords);
    for (size_t c = bounds_[slice], at = 4 * quad_bounds_[slice]; c < bounds_[slice + 1];
         c++, at++) {
      float largest = 1e-20f;
      for (size_t e = 0; e < codewords; e++) {
        largest = std::max(largest, std::abs(values[e * columns + c]));
      }
      column_scales_[at] = largest / 127, padded_columns_[at] = c;
      for (size_t e = 0; e < codewords; e++) {
        const int byte = std::lrint(values[e * columns + c] / largest * 127);
        codebooks_[(at / 4 * codewords + e) * 4 + at % 4] = 128 + byte;
        squares[e] += std::pow(byte * column_scales_[at], 2.f),
            byte_squares_ += float(byte * byte) / codewords;
      }
    }
    longest_squares_.push_back(std::ranges::max(squares));
  }
}

void Codebooks::fill(const float* rotated, Tables& tables) const {
  const size_t count = bounds_.back(), padded = column_scales_.size();
  tables.columns.resize(rotation_ ? rotation_->padded_outputs() : count);
  tables.weights.resize(padded), tables.fine_weights.resize(padded);
  tables.bytes.resize(slices() * codewords_);
  float* columns = tables.columns.data();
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
  tables.step = std::sqrt(widest) / 126;

  // The weights keep as many binary places as let the largest fit a signed byte.
  const float inverse = (1 << kFineShift) / tables.step, *scales = column_scales_.data();
  int32_t* __restrict fine = tables.fine_weights.data();
  int8_t* __restrict weights = tables.weights.data();
  uint32_t magnitudes = 1 << 7;
  for (size_t c = 0; c < padded; c++) {
    fine[c] = columns[padded_columns_[c]] * scales[c] * inverse;
    magnitudes |= std::abs(fine[c]);
  }
  const int dropped = std::bit_width(magnitudes) - 7, shift = kFineShift - dropped;
  for (size_t c = 0; c < padded; c++) {
    weights[c] = std::min((fine[c] + (1 << (dropped - 1))) >> dropped, 127);
  }
  tables.rounding_variance = (slices() + byte_squares_ / (1 << 2 * shift)) / 12;
  kernels().fill_tables(weights, shift, quad_bounds_.data(), slices(), codebooks_.data(),
                        codewords_, tables.bytes.data());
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
