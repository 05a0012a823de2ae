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

namespace nearkin {

// How hard to look. Calibration finds the values that meet a recall target.
struct Effort {
  // The share of the k nearest rows that may be predicted to lie in the lists that are not scanned,
  // and among the rows that are not reranked. Zero leaves out nothing, and infinity all it can.
  float scan_tolerance, rerank_tolerance;
  // Caution divides both tolerances by e to its power, and widens the window of rows to rerank. To
  // this much, a query adds more for each `spread` by which it is harder than `usual`.
  float caution;
  Difficulty usual, spread;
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

// Decides whether the lists that are left are worth scanning.
//
// The scanned rows are cut into groups, and a group's least estimate is compared with its list's
// key. Such minima have an exponential tail, so their mean and spread give the chance that a row
// of any other list is among the k nearest.
class ScanRule {
 public:
  // `rows` has each list's selected rows. A key in `lookup` must be infinite once it is popped.
  ScanRule(const Effort& effort, const Model& model, const Lookup& lookup,
           const Buffer<float>& rows, size_t all_rows, size_t k)
      : effort_(effort), model_(model), lookup_(lookup), rows_(rows), all_rows_(all_rows), k_(k) {}

  // Takes note of a scanned list's selected rows, of which `hits` were among the k least so far.
  void observe(float key, Summary estimates, size_t rows, size_t hits);
  // A verdict costs about as much as a list, so it is not asked for while stopping is far off.
  bool is_due() const { return minima_.count() >= due_at_; }
  // `next` is the nearest list left, and `kth` the k-th least estimate. `unseen_variance` is that
  // of the estimates' errors, so far as it is not in their spread.
  bool wants_more(uint32_t next, float next_key, float kth, float unseen_variance);

  Difficulty difficulty() const { return difficulty_; }
  float caution() const;  // the effort's, and this query's own

 private:
  bool is_nearly_nearest(float key, float kth) const;
  bool is_tight_list_near(uint32_t next, float next_key, float kth) const;
  float crowding() const;

  const Effort& effort_;
  const Model& model_;
  const Lookup& lookup_;
  const Buffer<float>& rows_;
  const size_t all_rows_, k_;
  float nearest_key_ = kInfinity;
  Difficulty difficulty_ = Work().difficulty;
  Summary group_;  // of estimates less their keys
  size_t group_rows_ = 0, due_at_ = 0, last_hits_ = 0;
  RecentMoments minima_, depths_;  // per group: its least, and how far that is under its mean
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
