// Scans the lists that the router hands out, and keeps every estimate, so that the window of rows
// to rerank can widen later.
#pragma once

#include "search/nth_smallest.h"
#include "search/router.h"
#include "search/row_marks.h"
#include "search/stopping.h"

namespace nearkin {

// A row that may be reranked.
struct Candidate {
  float estimate, radius;
  RowAddress row;
  uint32_t entry;
};

// It is kept from one query to the next, so that a query allocates nothing.
class Scanner {
 public:
  // Scans the selections with these numbers, and bounds the estimates by the `count`-th least.
  void reset(const Model& model, Lookup& lookup, const std::vector<Selection>& selections,
             std::span<const uint32_t> numbers, const Nearest& nearest, size_t count);

  const Router& router() const { return router_; }
  // The lists that have been taken from the router and not scanned; empty once there are no more.
  std::span<const RankedList> next() const { return std::span(ranked_).subspan(scanned_); }
  // How many lists lie before the next one, empty lists included.
  size_t passed() const { return scanned_ < lists_.size() ? lists_[scanned_].rank : popped_; }
  size_t bytes() const { return queue_.bytes(); }

  // Queues the tight lists whose keys are at most this, ahead of their turn. Returns how many of
  // the next lists must be scanned to get past them all.
  size_t queue_tight_lists(float most_key);

  // Queues the flagged lists that it has not taken yet, with no keys, and takes no more after them.
  void queue_last_lists(std::vector<uint8_t> flags);
  bool has_last_lists() const { return has_last_lists_; }

  // Requires that there is a next list.
  ListYield scan_next();

  // Among the estimates of the selected rows, each row counting once; infinite while too few.
  float kth() const { return kth_.value(); }
  float bound() const { return has_count_ ? nth_.value() : kth_.value(); }

  // Appends the selected rows in the window that it has not given before. A list that has any gives
  // up those within `slack` more of the width too, in case the window widens.
  void collect(RerankWindow window, float slack, std::vector<Candidate>& candidates);

 private:
  // Whose entries a block has.
  struct Source {
    int32_t selection;
    uint32_t first_entry;
  };

  // A list that has entries.
  struct List {
    uint32_t rank, first_block, end_block;
    float radius = 0, least = kInfinity;
    float collected = -kInfinity;  // its rows up to this estimate have been given
  };

  // Some of a block's entries, as bits, and the rows of all of them.
  struct Near {
    uint64_t selected = 0, unselected = 0;
    const uint32_t* rows;
  };

  void queue_lists(size_t blocks);
  void queue_list(RankedList ranked);
  void queue_blocks(int32_t number, uint32_t list);
  void scan_through(size_t end_block);
  Near near(size_t block, float edge);
  void count_rows(const List& list, ListYield& yield);
  void hide_left_out(size_t block, ListYield& yield);
  void offer(const float* estimates, uint64_t entries);

  const Model* model_;
  Lookup* lookup_;
  const std::vector<Selection>* selections_;
  std::span<const uint32_t> numbers_;
  bool has_count_, leaves_out_, has_last_lists_;
  Router router_;
  NthSmallest kth_, nth_;
  RowMarks marks_;
  // These have the lists that were scanned, then a few that are queued.
  std::vector<RankedList> ranked_;
  std::vector<List> lists_;
  BlockQueue queue_;
  std::vector<Source> sources_;  // of each block
  size_t popped_, scanned_;
  size_t based_;  // the lists whose blocks have their base
  size_t collected_;
  uint32_t spare_rows_[kBlockRows];
};

}  // namespace nearkin
