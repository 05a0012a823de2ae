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
// Minima are taken over whole lists with at least this many entries, and a verdict takes two.
constexpr size_t kLeastEntries = 64, kLeastMinima = 2;
// Each minimum is adjusted to that of this many entries. It falls by this share of its depth when
// the entries grow by a factor of e.
constexpr float kUsualEntries = 128, kFallPerLogEntries = 0.144f;
// A clump of near-copies says nothing about other lists. So a minimum counts only if its depth is
// this many standard deviations of a typical list's estimates, were its rows spread evenly.
constexpr float kLeastDepth = 1;
// Hits that are assumed beyond those seen, so that a few empty lists do not pass for certainty.
constexpr float kUnseenHits = 1.5f, kUnseenHitsPerK = 0.7f;
// A list counts half as much as the next one for each such share of a depth that it lies beyond it.
constexpr float kHalvingDepths = 1 / 16.f;
// The log of the predicted misses is a constant, plus these multiples of the signs in `log_odds`.
constexpr float kLogOdds = -1.2f, kPerNovelty = 2.5f, kPerGap = -2, kWithoutSpill = 0.8f;
constexpr float kPerLogLists = -0.75f, kPerLogShare = -0.2f, kPerLogK = -0.1f;
constexpr float kPerLogDepletion = 1.5f, kMostDepletion = 4;
constexpr float kLeastProgress = 0.1f;  // in depths
constexpr float kShortScan = 36;        // lists
// A tight list is scanned if its key is past the k-th estimate by less than this, in units of the
// typical radius times the k-th distance.
constexpr float kTightListMargin = 0.1f;
// A list is nearly the nearest within this, in the same units, per factor of e fewer misses
// allowed.
constexpr float kNearlyNearest = 0.125f;
// Before the next verdict the scan grows by a share between these, the more the further off it was.
constexpr float kLeastGrowth = 0.1f, kMostGrowth = 0.35f;

// Difficulty and caution.
//
// A list counts half towards crowding when it is this much further than the nearest, in units of
// the radius times the leverage.
constexpr float kCrowdingScale = 0.05f, kLeastCrowd = 0.01f;
// The next few lists are near every query, and would drown that sign.
constexpr size_t kUncountedLists = 2;
// Caution is linear in a query's excess difficulty at first, and rises faster for a query that is
// unlike any that calibration saw.
constexpr float kCautionPerSpread = 2.6f, kCautionPerSquaredSpread = 0.4f, kMostCaution = 40;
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
constexpr float kWidthPerCaution = 0.15f, kWidthPerSquaredCaution = 0.02f;
constexpr float kMostExtraWidth = 2, kMostExtraWidthOfDot = 8;
// Its errors also vary more with the query, in ways that no sign of difficulty shows.
constexpr float kShareOfToleranceUnderDot = 0.4f;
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

ScanRule::ScanRule(const Effort& effort, const Model& model, const Lookup& lookup,
                   const Router& router, size_t selected, size_t rows, size_t k)
    : effort_(effort),
      model_(model),
      lookup_(lookup),
      router_(router),
      k_(k),
      share_(float(selected) / rows),
      fixed_log_odds_(kLogOdds + kWithoutSpill * (model.entries_per_row() == 1) +
                      kPerLogShare * std::log(share_) + kPerLogK * std::log(float(k))),
      usual_distance_(effort.usual.distance +
                      effort.growth * std::log(std::max(effort.usual_rows / selected, 1.f))) {}

void ScanRule::observe(const ListYield& list) {
  const float weight = ++lists_;
  near_ += weight * list.near, hits_ += weight * list.hits;
  unselected_ += weight * list.unselected;
  latest_hits_ += weight * weight * list.hits;
  nearest_key_ = std::min(nearest_key_, list.key);
  pending_.least = std::min(pending_.least, list.estimates.least - list.key);
  pending_.sum += list.estimates.sum - list.key * list.entries;
  pending_entries_ += list.entries;
  if (pending_entries_ < kLeastEntries) return;
  const float depth = pending_.sum / pending_entries_ - pending_.least;
  if (squared(depth) * model_.dimension() >=
      squared_leverage(model_, list.key) * squared(kLeastDepth * model_.typical_radius())) {
    minima_.add(pending_.least +
                kFallPerLogEntries * depth * std::log(pending_entries_ / kUsualEntries));
    depths_.add(depth);
  }
  pending_ = {}, pending_entries_ = 0;
}

bool ScanRule::wants_more(std::span<const RankedList> next, float kth, float unseen_variance) {
  if (effort_.scan_tolerance == kInfinity) return false;
  difficulty_.distance = kth;
  if (effort_.scan_tolerance == 0 || minima_.count() < kLeastMinima) return true;
  judge(next, kth);
  const float next_key = next[0].key, n = lists_;
  if (is_nearly_nearest(next_key, kth)) return true;

  const float hits_per_list = latest_hits_ / (n * (n + 1) * (2 * n + 1) / 6) +
                              std::min(kUnseenHits, kUnseenHitsPerK * k_) / n;
  const float odds = std::exp(log_odds(next_key, kth + std::sqrt(unseen_variance)) + caution());
  const float allowed_lists = effort_.scan_tolerance * k_ / (hits_per_list * odds);
  const float slope = 1 / (kHalvingDepths * depths_.mean());
  float lists = 0;
  for (const RankedList list : next)
    lists += std::exp2(std::min(slope * (next_key - list.key), 0.f));
  if (lists < allowed_lists) {
    lists += kernels().decayed_sum(router_.keys().data(), router_.keys().size(), next_key, slope);
  }
  // A NaN, from values too large to square, scans on.
  if (lists < allowed_lists) return false;
  due_at_ = n * (1 + std::min(kMostGrowth, kLeastGrowth * lists / allowed_lists));
  return true;
}

void ScanRule::judge(std::span<const RankedList> next, float kth) {
  difficulty_.distance = kth;
  if (std::isnan(difficulty_.crowding)) difficulty_.crowding = crowding(next);
}

// The log of the misses in the lists that are left, over the hits in as many recent ones.
//
// A long scan settles for more misses, since each costs more to find. That is right while such
// queries are few, and caution makes up for it where they are not.
float ScanRule::log_odds(float next_key, float kth) const {
  const float depth = depths_.mean(), prior = (lists_ + 1) / 2.f;
  const float novelty = (hits_ + prior / 2) / (near_ + prior);
  const float gap = (next_key + minima_.mean() - kth) / depth;  // to the next list's least estimate
  const float progress = std::max(next_key - nearest_key_, 0.f) / depth + kLeastProgress;
  // A filter that selects less here than overall leaves the hits to lists that are further off.
  const float depletion =
      std::clamp(share_ * (near_ + unselected_ + prior) / (near_ + prior), 1.f, kMostDepletion);
  return fixed_log_odds_ + kPerLogDepletion * std::log(depletion) + kPerNovelty * novelty +
         kPerGap * gap + kPerLogLists * std::log(std::max<float>(lists_, kShortScan)) -
         std::log(progress);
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
float ScanRule::tight_list_edge(float kth) const {
  if (effort_.scan_tolerance == kInfinity) return -kInfinity;
  const float distance = model_.metric() == Metric::kDot ? 0 : std::sqrt(std::max(kth, 0.f));
  return kth + kTightListMargin * distance * model_.typical_radius();
}

float ScanRule::crowding(std::span<const RankedList> next) const {
  const float leverage = std::sqrt(squared_leverage(model_, std::max(nearest_key_, 1e-9f)));
  const float slope = 1 / (kCrowdingScale * leverage * model_.typical_radius());
  const std::span<const float> keys = router_.keys();
  float crowd = kernels().decayed_sum(keys.data(), keys.size(), nearest_key_, slope);
  for (const RankedList list : next.subspan(std::min(kUncountedLists, next.size()))) {
    crowd += std::exp2(std::min(slope * (nearest_key_ - list.key), 0.f));
  }
  return std::log(kLeastCrowd + crowd);
}

float ScanRule::caution() const {
  const auto& [usual, spread] = std::tie(effort_.usual, effort_.spread);
  // std::max keeps its first argument against a NaN.
  float excess = std::max(0.f, (difficulty_.distance - usual_distance_) / spread.distance);
  excess = std::max(excess, (difficulty_.crowding - usual.crowding) / spread.crowding);
  const float hard = excess * (kCautionPerSpread + kCautionPerSquaredSpread * excess);
  const float central = kCautionAtCentre * std::max(0.f, 1 - lookup_.square / kCentralSquare);
  const float nearer = (usual.distance - difficulty_.distance) / spread.distance;
  const bool is_unfamiliar = usual.distance < kUnmeasured && nearer > kUsualSpreadsNearer;
  const float unfamiliar =
      is_unfamiliar ? std::min(nearer - kUsualSpreadsNearer, kMostCautionWhenNearer) : 0;
  const float own = std::max(effort_.least_caution, hard + central + unfamiliar);
  return std::min(effort_.caution + own, kMostCaution);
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
  if (effort_.rerank_tolerance == 0) return {.kth = kth, .floor = kInfinity};
  const float tolerance =
      effort_.rerank_tolerance * (model_.metric() == Metric::kDot ? kShareOfToleranceUnderDot : 1);
  // The more rows have been in doubt, the more lie just past the edge.
  const float log_odds = std::log((std::max(reranked_, k_) + k_) / (2 * k_ * tolerance));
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
