// Encodes rows as sums of one entry from each of several full-length codebooks.
//
// A choice costs the sum of its entries' own terms and of a term for each pair of them. A beam
// search takes the codebooks in order, and then each entry is reconsidered given the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace nearkin {

// `own` is [row][book][entry] and `pairs` is [book][entry][book][entry]. Returns [row][book].
std::vector<uint32_t> beam_search(const float* own, size_t rows, const float* pairs, size_t books,
                                  size_t entries, size_t width);

}  // namespace nearkin
