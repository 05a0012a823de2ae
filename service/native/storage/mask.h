// Sets of a segment's rows, or of a field's entries: as ranges, and as bits.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "storage/region.h"

namespace nearkin {

// The numbers from `first` up to `end`.
struct Range {
  uint32_t first = 0, end = 0;

  size_t size() const { return end - first; }
  bool contains(uint32_t number) const { return number - first < end - first; }

  Range operator&(Range other) const {
    const uint32_t later = std::max(first, other.first);
    return {later, std::max(later, std::min(end, other.end))};
  }

  // The first number for which `is_before` is false, which it must be for all later ones too.
  template <class IsBefore>
  uint32_t partition_point(IsBefore is_before) const {
    uint32_t low = first, high = end;
    while (low < high) {
      const uint32_t middle = low + (high - low) / 2;
      is_before(middle) ? low = middle + 1 : high = middle;
    }
    return low;
  }
};

// The lowest bits of a word, of which there must be 1 to 64.
inline uint64_t low_bits(size_t count) { return ~uint64_t(0) >> (64 - count); }

// Clears bit i of `bits` unless passes(positions[i]). No branch depends on a test, so the tests'
// reads from memory overlap.
template <class Passes>
uint64_t keep_if(const uint32_t* positions, uint64_t bits, Passes passes) {
  for (uint64_t left = bits; left; left &= left - 1) {
    const int i = std::countr_zero(left);
    bits ^= uint64_t(!passes(positions[i])) << i;
  }
  return bits;
}

// A set of some of the numbers in a range, which starts empty.
class Bitmap {
 public:
  explicit Bitmap(Range range) : first_(range.first), words_((range.size() + 63) / 64) {}

  bool has(uint32_t number) const {
    return words_[(number - first_) / 64] >> (number - first_) % 64 & 1;
  }

  // Returns whether it is new.
  bool add(uint32_t number) {
    const bool is_new = !has(number);
    words_[(number - first_) / 64] |= uint64_t(1) << (number - first_) % 64;
    return is_new;
  }

  size_t bytes() const { return 8 * words_.size(); }

 private:
  uint32_t first_;
  std::vector<uint64_t> words_;
};

// A set that Python made.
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
    const uint64_t wanted = low_bits(count);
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
