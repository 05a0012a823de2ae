// A set of a segment's rows, or of a field's entries.
#pragma once

#include <algorithm>
#include <bit>

#include "storage/region.h"

namespace nearkin {

struct Mask {
  // Lets bits() read two words from any position.
  static constexpr size_t kSlackBytes = 16;

  Mask(RegionPtr bytes) : bytes(std::move(bytes)) {}

  RegionPtr bytes;  // a bit per position, least significant first; null if all are set

  bool covers(size_t size) const { return !bytes || bytes->size() >= size / 8 + kSlackBytes; }

  bool has(size_t position) const {
    return !bytes || *bytes->address(position / 8) >> position % 8 & 1;
  }

  // The bits of `count` positions, at most 64, from `first` on.
  uint64_t bits(size_t first, size_t count) const {
    const uint64_t wanted = ~uint64_t(0) >> (64 - count);
    if (!bytes) return wanted;
    uint64_t words[2];
    std::memcpy(words, bytes->address(first / 8), sizeof words);
    const size_t shift = first % 8;
    return (words[0] >> shift | words[1] << 1 << (63 - shift)) & wanted;
  }

  size_t count_between(size_t first, size_t end) const {
    if (!bytes) return end - first;
    size_t total = 0;
    for (; first < end; first += 64)
      total += std::popcount(bits(first, std::min<size_t>(64, end - first)));
    return total;
  }
};

}  // namespace nearkin
