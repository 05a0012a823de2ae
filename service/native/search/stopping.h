// The two rules that end a probe: when it has scanned enough lists, and reranked enough rows.
//
// A list's key is about its centroid's distance from the query, and its radius is the root mean
// square length of its rows' residuals. `Difficulty` is in nearest.h.
//
// Each stage walks a ranking by a proxy: lists by their keys, and rows by their estimates. It
// measures, for this query, how far the truth has strayed from the proxy, predicts from that how
// many of the k nearest rows it would miss by stopping, and stops once that is tolerable.
#pragma once

#include <cmath>
#include <optional>

#include "search/nearest.h"
#include "search/router.h"

namespace nearkin {

// How hard to look. Calibration finds the values that meet a recall target.
struct Effort {
  // The share of the k nearest rows that may be predicted to lie in the lists that are not scanned,
  // and among the rows that are not reranked. Zero leaves out nothing, and infinity all it can.
  float scan_tolerance, rerank_tolerance;
  // Caution divides both tolerances by e to its power, and widens the window of rows to rerank. To
  // this much, a query adds its own: more for each `spread` by which it is harder than `usual`, and
  // never under `least_caution`.
  float caution, least_caution;
  Difficulty usual, spread;
  // The usual distance is among this many rows. Among fewer it is greater, by `growth` for each
  // factor of e, and that alone does not make a query hard.
  float usual_rows, growth;
  size_t least_lists;
  // If given, this many rows are reranked. With 0 the estimates are returned: those of the scan if
  // `rerank_tolerance` is infinite, and otherwise finer ones, without the rounding to bytes.
  std::optional<size_t> rerank;
};

// The mean and variance of a sequence in which the n-th value has the weight n, because the latest
// values say most about the next.
class RecentMoments {
 public:
  void add(double value) { count_++, sum_ += count_ * value, squares_ += count_ * value * value; }
  size_t count() const { return count_; }
  double mean() const { return sum_ / weight(); }  // requires a value, as does the variance
  // Of the next value, given a prior that counts as `prior_values` values.
  double variance(double prior, double prior_values) const;

 private:
  double weight() const { return count_ * (count_ + 1) / 2; }

  double count_ = 0, sum_ = 0, squares_ = 0;
};

// What the scan of a list found.
struct ListYield {
  float key;
  Summary estimates;  // of all its entries, selected or not
  uint32_t entries = 0;
  uint32_t near = 0;        // the selected entries that were at most the k-th estimate so far
  uint32_t unselected = 0;  // the other entries that were
  uint32_t hits = 0;        // the near ones whose rows had not been met in another list
};

// Decides whether the lists that are left are worth scanning.
//
// The misses that it predicts are the hits in a recent list, times the lists that are about as near
// as the next. They are more while the hits are new rows and not second entries of known ones, and
// fewer as the keys leave the nearest list's and the k-th estimate behind.
//
// Keys are measured in depths. A depth is how far a list's least estimate lies under its mean.
class ScanRule {
 public:
  // Of the segments' `rows`, this many are `selected`.
  ScanRule(const Effort& effort, const Model& model, const Lookup& lookup, const Router& router,
           size_t selected, size_t rows, size_t k);

  void observe(const ListYield& list);
  // A verdict costs about as much as a list, so it is not asked for while stopping is far off.
  bool is_due() const { return lists_ >= due_at_; }
  // `next` are the lists that the router has handed out but are not scanned, and `kth` the k-th
  // least estimate. `unseen_variance` is that of the estimates' errors, so far as it is not in
  // their spread.
  bool wants_more(std::span<const RankedList> next, float kth, float unseen_variance);
  // Whatever that verdict, a tight list is worth scanning if its key is at most this.
  float tight_list_edge(float kth) const;

  // Notes the query's difficulty, for a scan that ends with no verdict.
  void judge(std::span<const RankedList> next, float kth);

  Difficulty difficulty() const { return difficulty_; }
  float caution() const;  // the effort's, and this query's own

 private:
  bool is_nearly_nearest(float key, float kth) const;
  float log_odds(float next_key, float kth) const;
  float crowding(std::span<const RankedList> next) const;

  const Effort& effort_;
  const Model& model_;
  const Lookup& lookup_;
  const Router& router_;
  const size_t k_;
  const float share_, fixed_log_odds_, usual_distance_;
  size_t lists_ = 0;
  // Sums over the lists, in which the n-th has the weight n or, in `latest_hits_`, n².
  float near_ = 0, hits_ = 0, latest_hits_ = 0, unselected_ = 0;
  float nearest_key_ = kInfinity;
  Difficulty difficulty_ = Work().difficulty;
  Summary pending_;  // of the estimates since the last minimum was taken, less their keys
  size_t pending_entries_ = 0, due_at_ = 0;
  RecentMoments minima_, depths_;  // of estimates less their keys
};

// The rows to rerank: those whose estimate is at most `edge` of their list's radius.
struct RerankWindow {
  float kth;
  float per_squared_radius = 0, from_rounding = 0;  // the two parts of the window's squared width
  float bias = 0, floor = -kInfinity;
  float edge(float radius) const {
    const float width = std::sqrt(per_squared_radius * radius * radius + from_rounding);
    return std::max(kth + width - bias * radius, floor);
  }
};

// Decides which rows are worth reranking, from the errors of the estimates of those before them.
// Errors are in units of a list's radius.
class RerankRule {
 public:
  RerankRule(const Effort& effort, const Model& model, const Lookup& lookup, size_t k)
      : effort_(effort), model_(model), lookup_(lookup), k_(k) {}

  // Takes note of a reranked row, with its exact distance in the estimates' units.
  void observe(float estimate, float exact, float radius);
  size_t reranked() const { return reranked_; }

  // `kth` is the k-th least exact distance or, until k rows have been reranked, estimate.
  RerankWindow window(float kth, float caution) const;
  // The variance of the errors in such a list, beyond what the model expects of its codes.
  float unseen_variance(float kth, float radius) const;

 private:
  float expected_variance(float kth) const;
  float variance(float kth) const;
  float estimate_of_a_copy() const;

  const Effort& effort_;
  const Model& model_;
  const Lookup& lookup_;
  const size_t k_;
  size_t reranked_ = 0;
  float last_exact_ = kInfinity;
  RecentMoments errors_;
};

}  // namespace nearkin
