// A hash table of some of a segment's terms, in which a long list of them is found far sooner than
// by binary search.
#pragma once

#include <string>

#include "storage/mask.h"
#include "storage/texts.h"

namespace nearkin {

class TermTable {
 public:
  // Of the terms with these ranks. They must outlive it.
  TermTable(const Texts& terms, Range ranks) : terms_(terms), slots_(2 * ranks.size(), kEmpty) {
    for (uint32_t rank = ranks.first; rank < ranks.end; rank++) {
      size_t slot = home_of(terms[rank]);
      while (slots_[slot] != kEmpty) slot = after(slot);
      slots_[slot] = rank;
    }
  }

  // The ranks of those that it has. Each step is taken for a batch, whose reads then overlap.
  std::vector<uint32_t> find(std::span<const std::string> wanted) const {
    constexpr size_t kBatch = 32;
    std::vector<uint32_t> ranks;
    for (size_t first = 0; first < wanted.size(); first += kBatch) {
      const auto batch = wanted.subspan(first, std::min(kBatch, wanted.size() - first));
      size_t homes[kBatch];
      for (size_t i = 0; i < batch.size(); i++) {
        __builtin_prefetch(&slots_[homes[i] = home_of(batch[i])]);
      }
      for (const auto prefetch : {&Texts::prefetch_offsets, &Texts::prefetch_bytes}) {
        for (const size_t home : std::span(homes, batch.size())) {
          if (slots_[home] != kEmpty) (terms_.*prefetch)(slots_[home]);
        }
      }
      for (size_t i = 0; i < batch.size(); i++) {
        size_t slot = homes[i];
        while (slots_[slot] != kEmpty && terms_[slots_[slot]] != batch[i]) slot = after(slot);
        if (slots_[slot] != kEmpty) ranks.push_back(slots_[slot]);
      }
    }
    return ranks;
  }

 private:
  static constexpr uint32_t kEmpty = -1;

  size_t home_of(std::string_view term) const {
    return __uint128_t(std::hash<std::string_view>()(term)) * slots_.size() >> 64;
  }
  size_t after(size_t slot) const { return slot + 1 < slots_.size() ? slot + 1 : 0; }

  const Texts& terms_;
  std::vector<uint32_t> slots_;
};

}  // namespace nearkin
