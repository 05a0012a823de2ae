// What a search finds: the nearest rows, and the work that they took.
#pragma once

#include <span>

#include "search/selection.h"
#include "search/sorting.h"

namespace nearkin {

// A row among a plan's selections. Python sees it as one int64; see search/answers.py.
struct RowAddress {
  uint32_t position;
  int32_t selection;  // -1 for no row

  bool operator==(const RowAddress&) const = default;
};

// A row that was found.
struct Hit {
  float distance;
  RowAddress row;
};

// The k nearest rows offered so far. Ties go to the smaller id.
class Nearest {
 public:
  Nearest(const std::vector<Selection>& selections, size_t k, std::span<const RowAddress> left_out)
      : closer_{&selections}, k_(k) {
    std::ranges::copy_if(left_out, std::back_inserter(left_out_),
                         [](RowAddress row) { return row.selection >= 0; });
    heap_.reserve(std::min<size_t>(k, 128));
  }

  size_t k() const { return k_; }
  const std::vector<RowAddress>& left_out() const { return left_out_; }
  float bound() const { return bound_; }

  void offer(Hit hit) {
    if (hit.distance > bound_ || std::ranges::count(left_out_, hit.row)) return;
    if (heap_.size() < k_) {
      heap_.push_back(hit);
      if (heap_.size() < k_) return;
      std::make_heap(heap_.begin(), heap_.end(), closer_);
    } else if (closer_(hit, heap_.front())) {
      std::pop_heap(heap_.begin(), heap_.end(), closer_);
      heap_.back() = hit;
      std::push_heap(heap_.begin(), heap_.end(), closer_);
    }
    bound_ = heap_.front().distance;
  }

  std::vector<Hit> sorted() && {
    sort_by(std::span(heap_), &Hit::distance);
    auto are_tied = [](const Hit& a, const Hit& b) { return a.distance == b.distance; };
    if (std::ranges::adjacent_find(heap_, are_tied) != heap_.end())
      std::ranges::sort(heap_, closer_);
    return std::move(heap_);
  }

 private:
  struct Closer {
    const std::vector<Selection>* selections;
    std::string_view id(RowAddress row) const {
      return (*(*selections)[row.selection].segment->ids)[row.position];
    }
    bool operator()(const Hit& a, const Hit& b) const {
      return a.distance != b.distance ? a.distance < b.distance : id(a.row) < id(b.row);
    }
  };

  Closer closer_;
  size_t k_;
  std::vector<RowAddress> left_out_;
  float bound_ = kInfinity;
  std::vector<Hit> heap_;
};

// Two signs that a query is hard. Both grow with its difficulty.
struct Difficulty {
  float distance;  // the k-th least estimate
  float crowding;  // the log of the number of lists that are about as near as the nearest
};

// What one query cost, and how hard it looked. A sign is NaN if the probe never had to judge it.
struct Work {
  uint32_t lists = 0, scanned = 0, reranked = 0, scored_exactly = 0;
  Difficulty difficulty{__builtin_nanf(""), __builtin_nanf("")};
};

}  // namespace nearkin
