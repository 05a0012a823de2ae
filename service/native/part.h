// A segment as a search sees it.
#pragma once

#include <algorithm>
#include <bit>

#include "codes.h"
#include "model.h"
#include "texts.h"

namespace nearkin {

struct Part {
  std::shared_ptr<const Texts> ids, metadata;
  RegionPtr vectors;  // null when only codes are kept
  bool halves;        // whether the vectors are float16
  size_t dimension;
  std::shared_ptr<const Model> model;  // null, like the codes, until the rows are encoded
  std::shared_ptr<const Codes> codes;

  size_t rows() const { return ids->size(); }
  size_t vector_bytes() const { return dimension * (halves ? 2 : 4); }

  const uint8_t* vector(size_t position) const {
    return vectors->read(position * vector_bytes(), vector_bytes());
  }

  void prefetch_vector(size_t position) const {
    const uint8_t* start = vectors->address(position * vector_bytes());
    for (size_t at = 0; at < vector_bytes(); at += 64) __builtin_prefetch(start + at);
  }
};

// The rows of a part that a search may return: those that are live and match its filter.
struct Selection {
  // Lets bits() read two words from any position.
  static constexpr size_t kSlackBytes = 16;

  std::shared_ptr<const Part> part;
  RegionPtr mask;  // a bit per row, least significant first; null for all rows
  size_t count;    // of selected rows

  // The bits of `rows` rows, at most 64, from position `first`.
  uint64_t bits(size_t first, size_t rows) const {
    const uint64_t wanted = ~uint64_t(0) >> (64 - rows);
    if (!mask) return wanted;
    uint64_t words[2];
    std::memcpy(words, mask->address(first / 8), sizeof words);
    const size_t shift = first % 8;
    return (words[0] >> shift | words[1] << 1 << (63 - shift)) & wanted;
  }

  size_t count_between(size_t first, size_t end) const {
    if (!mask) return end - first;
    size_t total = 0;
    for (; first < end; first += 64)
      total += std::popcount(bits(first, std::min<size_t>(64, end - first)));
    return total;
  }
};

struct Place {
  uint32_t selection, position;
  int64_t packed() const { return int64_t(selection) << 32 | position; }
};

using Places = std::span<const int64_t>;  // packed, and sorted

struct Hit {
  float distance;
  Place place;
};

// The k nearest rows offered so far. Ties go to the smaller id.
class Nearest {
 public:
  Nearest(const std::vector<Selection>& selections, size_t k, Places left_out)
      : closer_{&selections}, k_(k), left_out_(left_out) {
    heap_.reserve(std::min<size_t>(k, 128));
  }

  size_t k() const { return k_; }
  // A bit for each row that is left out, among the 64 from `first` on.
  uint64_t left_out_from(Place first) const {
    uint64_t bits = 0;
    auto place = std::lower_bound(left_out_.begin(), left_out_.end(), first.packed());
    for (; place != left_out_.end() && *place < first.packed() + 64; place++) {
      bits |= uint64_t(1) << (*place - first.packed());
    }
    return bits;
  }
  float bound() const { return bound_; }

  void offer(Hit hit) {
    if (hit.distance > bound_ || left_out_from(hit.place) & 1) return;
    if (heap_.size() == k_) {
      if (!closer_(hit, heap_.front())) return;
      std::pop_heap(heap_.begin(), heap_.end(), closer_);
      heap_.pop_back();
    }
    heap_.push_back(hit);
    std::push_heap(heap_.begin(), heap_.end(), closer_);
    if (heap_.size() == k_) bound_ = heap_.front().distance;
  }

  std::vector<Hit> sorted() && {
    std::sort_heap(heap_.begin(), heap_.end(), closer_);
    return std::move(heap_);
  }

 private:
  struct Closer {
    const std::vector<Selection>* selections;
    std::string_view id(Place place) const {
      return (*(*selections)[place.selection].part->ids)[place.position];
    }
    bool operator()(const Hit& a, const Hit& b) const {
      return a.distance != b.distance ? a.distance < b.distance : id(a.place) < id(b.place);
    }
  };

  Closer closer_;
  size_t k_;
  Places left_out_;
  float bound_ = kInfinity;
  std::vector<Hit> heap_;
};

// Two signs that a query is hard. Both grow with its difficulty.
struct Difficulty {
  float distance;  // the k-th least estimate
  float crowding;  // the log of the share of rows whose lists are about as near as the nearest
};

// What one query cost, and how hard it looked. A sign is NaN if the probe never had to judge it.
struct Work {
  uint32_t lists = 0, scanned = 0, reranked = 0, scored_exactly = 0;
  Difficulty difficulty{__builtin_nanf(""), __builtin_nanf("")};
};

}  // namespace nearkin
