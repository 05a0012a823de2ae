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
  size_t estimates() const { return estimates_.size(); }

  // Requires that there is a next list.
  ListYield scan_next();

  // Among the estimates of the selected rows, each row counting once; infinite while too few.
  float kth() const { return kth_.value(); }
  float bound() const { return has_count_ ? nth_.value() : kth_.value(); }

  // Appends the selected rows in the window that it has not given before. A list that has any gives
  // up those within `slack` more of the width too, in case the window widens.
  void collect(RerankWindow window, float slack, std::vector<Candidate>& candidates);

 private:
  // Entries of one list in one selection: as many as the kernel takes at once.
  struct Run {
    const uint8_t* bytes;
    int32_t selection;
    uint32_t first, entries;
    size_t first_estimate;
  };

  // A list that has entries.
  struct List {
    uint32_t rank, first_run, end_run;
    float radius = 0, least = kInfinity;
    float collected = -kInfinity;  // its rows up to this estimate have been given
  };

  const DenseField& field(int32_t number) const { return (*selections_)[number].segment->dense; }
  void find_lists(size_t runs);
  void add_runs(int32_t number, uint32_t list);
  // Calls visit(a block's first entry, its estimates, its rows, its selected entries that are at
  // most edge()).
  // Returns how many other entries are.
  template <class Edge, class Visit>
  size_t for_each_block(const Run& run, Edge edge, Visit visit);
  void count_rows(const Run& run, Summary& summary, ListYield& yield);
  void hide_left_out(const Run& run, Summary& summary, ListYield& yield);
  void offer(const float* estimates, uint64_t entries);

  const Model* model_;
  Lookup* lookup_;
  const std::vector<Selection>* selections_;
  std::span<const uint32_t> numbers_;
  bool has_count_, leaves_out_;
  Router router_;
  NthSmallest kth_, nth_;
  RowMarks marks_;
  // These three have the lists that were scanned, then a few that are being prefetched.
  std::vector<RankedList> ranked_;
  std::vector<List> lists_;
  std::vector<Run> runs_;
  size_t popped_, scanned_, used_estimates_, collected_;
  Buffer<float> estimates_;  // whole blocks for each run
};

}  // namespace nearkin
