// A quantizer's codebooks in the form that queries use, and the byte tables that a query gets.
//
// The codebooks lie side by side, and slice j has the columns from bounds[j] to bounds[j + 1]. Its
// table holds the inner products of its codewords with the query. Column c meets the query's
// rotated axis c, starting over past the last axis; or, where they have a rotation of their own,
// row c of that.
#pragma once

#include <optional>

#include "model/matrix.h"

namespace nearkin {

// One query's lookup tables, one for each slice.
struct Tables {
  Buffer<uint8_t> bytes;  // 128 + each inner product in steps
  float step;
  float rounding_variance;  // of the sum of a code's entries, in squared steps
  Buffer<float> columns;    // the query, as each column meets it
  Buffer<int8_t> weights;
  Buffer<int32_t> fine_weights;
};

class Codebooks {
 public:
  // `values` is [codeword][column], with 16 or 256 of them; `rotation` is [column][axis] or null.
  Codebooks(const float* values, size_t codewords, std::vector<uint32_t> bounds, size_t axes,
            const float* rotation);

  size_t axes() const { return axes_; }
  size_t slices() const { return bounds_.size() - 1; }
  bool has_nibbles() const { return codewords_ == 16; }
  size_t code_bytes() const { return slices() / (has_nibbles() ? 2 : 1); }

  void fill(const float* rotated, Tables& tables) const;
  // What a code's values in the tables add up to, without the rounding to bytes.
  float sum_finely(const uint8_t* code, const Tables& tables) const;

 private:
  size_t codewords_, axes_;
  float byte_squares_ = 0;  // the sum over the columns of their bytes' mean square
  std::vector<uint32_t> bounds_;
  std::optional<ByteMatrix> rotation_;
  std::vector<float> fine_codebooks_;
  // For the kernel, each slice is padded to whole quads of columns.
  std::vector<uint32_t> quad_bounds_, padded_columns_;
  Buffer<uint8_t> codebooks_;           // [quad][codeword][4]
  std::vector<float> column_scales_;    // what one step of a codebook's byte is worth
  std::vector<float> longest_squares_;  // the squared length of each slice's longest codeword
};

}  // namespace nearkin
