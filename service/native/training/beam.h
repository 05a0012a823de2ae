// Encodes rows as sums of one codeword from each of several full-length codebooks.
//
// A choice costs the sum of its codewords' own costs and of a cost for each pair of them. A beam
// search takes the codebooks in order, and then each codeword is reconsidered given the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace nearkin {

// `own` is [row][codebook][codeword] and `pairs` is [codebook][codeword][codebook][codeword].
// Returns [row][codebook].
std::vector<uint32_t> beam_search(const float* own, size_t rows, const float* pairs,
                                  size_t codebooks, size_t codewords, size_t width);

}  // namespace nearkin
