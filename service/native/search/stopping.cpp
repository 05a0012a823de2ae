#include "search/stopping.h"

#include <cmath>
#include <tuple>

#include "kernels/dispatch.h"

// The constants are the same for every index. They were fitted together, on text, pictures, SIFT
// and token embeddings, so that one tolerance gives about one recall; `make bench ARGS=hard` checks
// a change to any of them.

namespace nearkin {
namespace {

// Scanning.
//
// A group is whole lists with at least this many selected rows, and a verdict takes a few groups.
constexpr size_t kLeastGroupRows = 64, kLeastGroups = 3;
// Each group's minimum is adjusted to that of 2^7 rows. It falls by this share of its depth under
// the mean when the rows grow by a factor of e.
constexpr float kLog2GroupRows = 7, kFallPerLogRows = 0.144f;
// Until there are many minima, their deviation is taken to be this share of their depth.
constexpr float kDeviationPerDepth = 0.255f, kPriorGroups = 10;
// A clump of near-copies says nothing about other lists. So a group counts only if its depth is
// this many standard deviations of a typical list's estimates, were its rows spread evenly.
constexpr float kLeastDepth = 1;
// How often the chance of a nearer row halves, per standard deviation of the minima.
constexpr float kHalvingsPerDeviation = 2.7f;
// A list is fruitful if it had more hits than one, plus this share of the misses allowed.
constexpr float kFruitfulShare = 0.2f;
// A tight list is scanned if its key is past the k-th estimate by less than this, in units of its
// radius times the k-th distance.
constexpr float kTightListMargin = 0.25f;
// A list is nearly the nearest within this, in the same units, per factor of e fewer misses
// allowed.
constexpr float kNearlyNearest = 0.125f;
// Before the next verdict the scan grows by a share between these, the more the further off it was.
constexpr float kLeastGrowth = 0.1f, kMostGrowth = 0.35f;

// Difficulty and caution.
//
// A list counts half towards crowding when it is this much further than the nearest, in units of
// the radius times the leverage.
constexpr float kCrowdingScale = 0.05f;
// Caution is linear in a query's excess difficulty at first, and rises faster for a query that is
// unlike any that calibration saw.
constexpr float kCautionPerSpread = 1.3f, kCautionPerSquaredSpread = 0.6f, kMostCaution = 40;
// A query whose neighbours are far nearer than calibration ever saw is unfamiliar too.
constexpr float kUsualSpreadsNearer = 3, kMostCautionWhenNearer = 5;
constexpr float kUnmeasured = 1e29f;  // a usual distance above this says that there is none
// Near the centre of the rows, whose mean square is 1, any list may hold rows that lean towards the
// query, so the keys say little.
constexpr float kCentralSquare = 0.5f, kCautionAtCentre = 5;

// Reranking.
//
// The model's own figure for the error counts as this many rows, and half of it is a floor.
constexpr float kPriorRows = 4, kLeastShareOfExpected = 0.5f;
// Estimates that are all too high, as for rows unlike the model's, differ by this share of it.
constexpr float kDeviationPerBias = 0.4f;
// After this many rows, half of a measured bias towards low estimates is corrected for.
constexpr float kRowsToTrustBias = 8;
// The window is sqrt(slope * log(rows reranked / misses allowed) + intercept) deviations wide.
constexpr float kWidthSlope = 1.15f, kWidthIntercept = -0.5f;
// Caution adds to the width. Under dot the nearest rows are long ones, whose errors are far greater
// than the others', so an unusual query can need nearly every row.
constexpr float kWidthPerCaution = 0.12f, kWidthPerSquaredCaution = 0.04f;
constexpr float kMostExtraWidth = 2, kMostExtraWidthOfDot = 8;
// A copy of the query would be estimated at up to this many times its square on the uncoded axes.
constexpr float kUncodedWeight = 1.5f;

float squared(float value) { return value * value; }

// Moving a row by a small step, at this squared distance from the query, changes its estimate by a
// multiple of the step's length along one direction. This is the square of that multiple.
float squared_leverage(const Model& model, float distance) {
  return model.metric() == Metric::kDot ? 1 : 4 * std::max(distance, 0.f);
}

}  // namespace

double RecentMoments::variance(double prior, double prior_values) const {
  const double values =
      1.5 * count_ * (count_ + 1) / (2 * count_ + 1);  // the effective sample size
  const double measured = std::max(squares_ / weight() - mean() * mean(), 0.);
  const double pooled = (values * measured + prior_values * prior) / (values - 1 + prior_values);
  return pooled * (1 + 1 / values);
}

void ScanRule::observe(float key, Summary estimates, size_t rows, size_t hits) {
  last_hits_ = hits;
  nearest_key_ = std::min(nearest_key_, key);
  group_.least = std::min(group_.least, estimates.least - key);
  group_.sum += estimates.sum - key * rows;
  group_rows_ += rows;
  if (group_rows_ < kLeastGroupRows) return;
  const float depth = group_.sum / group_rows_ - group_.least;
  const float log_rows = std::log(group_rows_ / std::exp2(kLog2GroupRows));
  if (squared(depth) * model_.dimension() >=
      squared_leverage(model_, key) * squared(kLeastDepth * model_.typical_radius())) {
    minima_.add(group_.least + kFallPerLogRows * depth * log_rows);
    depths_.add(depth);
  }
  group_ = {}, group_rows_ = 0;
}

bool ScanRule::wants_more(uint32_t next, float next_key, float kth, float unseen_variance) {
  if (effort_.scan_tolerance == kInfinity) return false;
  difficulty_.distance = kth;
  if (effort_.scan_tolerance == 0 || minima_.count() < kLeastGroups) return true;
  // Whatever is predicted, a list that was still fruitful is no place to stop.
  if (last_hits_ > 1 + kFruitfulShare * effort_.scan_tolerance * k_) return true;
  if (std::isnan(difficulty_.crowding)) difficulty_.crowding = crowding();
  if (is_nearly_nearest(next_key, kth)) return true;

  const float prior = squared(kDeviationPerDepth * depths_.mean());
  const float variance = minima_.variance(prior, kPriorGroups) + unseen_variance;
  const float slope = kHalvingsPerDeviation / std::sqrt(variance);
  // In a list with this key, every row is expected to be among the k nearest.
  const float start =
      kth - minima_.mean() + std::sqrt(unseen_variance) / 2 - kLog2GroupRows / slope;
  const float allowed = effort_.scan_tolerance * std::exp(-caution()) * k_;
  float misses = rows_[next] * std::exp2(std::min(slope * (start - next_key), 0.f));
  if (misses < allowed) {
    misses +=
        kernels().decayed_sum(lookup_.keys.data(), rows_.data(), lookup_.keys.size(), start, slope);
  }
  // A NaN, from values too large to square, scans on.
  if (misses < allowed && !is_tight_list_near(next, next_key, kth)) return false;
  const float growth = std::min(kMostGrowth, kLeastGrowth * misses / allowed);
  due_at_ = minima_.count() * (1 + growth);
  return true;
}

// A row near the query could as well have been assigned to any list that is about as near as the
// nearest. That matters where less than one miss is allowed, as for a query that blends a few rows.
bool ScanRule::is_nearly_nearest(float key, float kth) const {
  if (model_.metric() == Metric::kDot) return false;
  const float unit = model_.typical_radius() * std::sqrt(std::max(kth, 0.f));
  return key - nearest_key_ < -kNearlyNearest * unit * std::log(effort_.scan_tolerance * k_);
}

// The rows of a tight list are all about as near as its centroid, where those of the lists that
// were measured lie well beyond theirs.
bool ScanRule::is_tight_list_near(uint32_t next, float next_key, float kth) const {
  const float margin =
      kTightListMargin * (model_.metric() == Metric::kDot ? 0 : std::sqrt(std::max(kth, 0.f)));
  return std::ranges::any_of(model_.tight_lists(), [&](uint32_t list) {
    const float key = list == next ? next_key : lookup_.keys[list];
    return key < kth + margin * model_.radius(list) && rows_[list];
  });
}

float ScanRule::crowding() const {
  const float leverage = std::sqrt(squared_leverage(model_, std::max(nearest_key_, 1e-9f)));
  const float slope = 1 / (kCrowdingScale * leverage * model_.typical_radius());
  const float near = kernels().decayed_sum(lookup_.keys.data(), rows_.data(), lookup_.keys.size(),
                                           nearest_key_, slope);
  return std::log((1 + near) / all_rows_);
}

float ScanRule::caution() const {
  const auto& [usual, spread] = std::tie(effort_.usual, effort_.spread);
  // std::max keeps its first argument against a NaN.
  float excess = std::max(0.f, (difficulty_.distance - usual.distance) / spread.distance);
  excess = std::max(excess, (difficulty_.crowding - usual.crowding) / spread.crowding);
  const float own = excess * (kCautionPerSpread + kCautionPerSquaredSpread * excess);
  const float central = kCautionAtCentre * std::max(0.f, 1 - lookup_.square / kCentralSquare);
  const float nearer = (usual.distance - difficulty_.distance) / spread.distance;
  const bool is_unfamiliar = usual.distance < kUnmeasured && nearer > kUsualSpreadsNearer;
  const float unfamiliar =
      is_unfamiliar ? std::min(nearer - kUsualSpreadsNearer, kMostCautionWhenNearer) : 0;
  return std::min(effort_.caution + own + central + unfamiliar, kMostCaution);
}

void RerankRule::observe(float estimate, float exact, float radius) {
  reranked_++;
  if (exact != last_exact_) errors_.add((exact - estimate) / radius);  // a copy is no new evidence
  last_exact_ = exact;
}

// A code's error is at right angles to its residual, so what it adds to an estimate grows with the
// row's distance.
float RerankRule::expected_variance(float kth) const {
  return squared_leverage(model_, kth) * squared(model_.noise());
}

float RerankRule::variance(float kth) const {
  const float expected = expected_variance(kth);
  if (!errors_.count()) return expected;
  const float measured = errors_.variance(expected, kPriorRows);
  const float from_bias = squared(kDeviationPerBias * std::min(errors_.mean(), 0.));
  return std::max(measured, kLeastShareOfExpected * expected) + from_bias;
}

float RerankRule::unseen_variance(float kth, float radius) const {
  const float excess = std::max(0.f, variance(kth) - expected_variance(kth));
  return excess * squared(radius) + squared(lookup_.rounding);
}

// Rows much nearer than their codes can show get estimates that are mostly the codes' error.
float RerankRule::estimate_of_a_copy() const {
  if (model_.metric() == Metric::kDot) return -kInfinity;
  const float code_error = squared(model_.noise() * model_.typical_radius()) * model_.dimension();
  return kUncodedWeight * lookup_.uncoded + code_error;
}

RerankWindow RerankRule::window(float kth, float caution) const {
  if (effort_.rerank_tolerance == 0) return {kInfinity};
  // The more rows have been in doubt, the more lie just past the edge.
  const float log_odds = std::log(std::max(reranked_, k_) / (k_ * effort_.rerank_tolerance));
  const float most_extra = model_.metric() == Metric::kDot ? kMostExtraWidthOfDot : kMostExtraWidth;
  const float deviations =
      std::sqrt(std::max(kWidthSlope * log_odds + kWidthIntercept, 0.f)) +
      std::min(caution * (kWidthPerCaution + kWidthPerSquaredCaution * caution), most_extra);
  // Estimates that were too high widen the window at once. Ones too low narrow it by degrees.
  const float rows = errors_.count(), mean = rows ? errors_.mean() : 0;
  const float bias = std::min(mean, mean * rows / (rows + kRowsToTrustBias));
  const float floor = std::max(kth + deviations * lookup_.rounding, estimate_of_a_copy());
  return {kth, squared(deviations) * variance(kth), squared(deviations * lookup_.rounding), bias,
          floor};
}

}  // namespace nearkin
