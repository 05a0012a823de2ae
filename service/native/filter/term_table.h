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
  TermTable(const Texts& terms, Range ranks)
      : terms_(terms),
        first_(ranks.first),
        number_bits_(low_bits(std::bit_width(ranks.size()))),
        slots_(2 * ranks.size(), kEmpty) {
    for (uint32_t rank = ranks.first; rank < ranks.end; rank++) {
      Place place = home_of(terms[rank]);
      while (slots_[place.slot] != kEmpty) advance(place);
      slots_[place.slot] = place.mark | (rank - first_);
    }
  }

  // The ranks of those that it has. Each step is taken for a batch, whose reads then overlap.
  std::vector<uint32_t> find(std::span<const std::string> wanted) const {
    constexpr size_t kBatch = 32;
    std::vector<uint32_t> ranks;
    for (size_t first = 0; first < wanted.size(); first += kBatch) {
      const auto batch = wanted.subspan(first, std::min(kBatch, wanted.size() - first));
      Place places[kBatch];
      for (size_t i = 0; i < batch.size(); i++) {
        places[i] = home_of(batch[i]);
        __builtin_prefetch(&slots_[places[i].slot]);
      }
      for (const auto prefetch : {&Texts::prefetch_offsets, &Texts::prefetch_bytes}) {
        for (Place& place : std::span(places, batch.size())) {
          if (seek(place)) (terms_.*prefetch)(rank_at(place));
        }
      }
      for (size_t i = 0; i < batch.size(); i++) {
        while (seek(places[i]) && terms_[rank_at(places[i])] != batch[i]) advance(places[i]);
        if (seek(places[i])) ranks.push_back(rank_at(places[i]));
      }
    }
    return ranks;
  }

 private:
  static constexpr uint32_t kEmpty = -1;

  // A slot has a term's number in its low bits, and a mark from its hash in the others. So the
  // only term that a search reads is nearly always the one that it wants.
  struct Place {
    size_t slot;
    uint32_t mark;
  };

  Place home_of(std::string_view term) const {
    const size_t hash = std::hash<std::string_view>()(term);
    return {size_t(__uint128_t(hash) * slots_.size() >> 64), uint32_t(hash) & ~number_bits_};
  }

  void advance(Place& place) const {
    if (++place.slot == slots_.size()) place.slot = 0;
  }

  // Moves on to a slot with the place's mark. Returns false if an empty one comes first.
  bool seek(Place& place) const {
    for (; slots_[place.slot] != kEmpty; advance(place)) {
      if ((slots_[place.slot] & ~number_bits_) == place.mark) return true;
    }
    return false;
  }

  uint32_t rank_at(Place place) const { return first_ + (slots_[place.slot] & number_bits_); }

  const Texts& terms_;
  uint32_t first_, number_bits_;
  std::vector<uint32_t> slots_;
};

}  // namespace nearkin
