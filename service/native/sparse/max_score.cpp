// The rows are taken a window at a time. In a window, each term has a bound, from its blocks. The
// terms of least bound, as many as could not together lift a row into the best k, are optional; the
// rest are essential. Only rows with an essential term are candidates, and each optional term is
// looked up only for the candidates that could still make it.
//
// A row's score is a sum of floats in a double, so it does not depend on the order of the terms.
#include "sparse/max_score.h"

#include <cmath>
#include <utility>

#include "search/nth_smallest.h"

namespace nearkin {
namespace {

// A window costs a few mispredicted branches for each term, so it is made wide enough to touch
// about this many rows. The threshold rises only between windows, so it is made no wider.
constexpr uint32_t kRowsPerWindow = 1024, kNarrowest = 1024, kWidest = 65536;
// Covers the rounding of bounds, so that a row which ties with the k-th is never skipped.
constexpr float kSlack = 1.00001f;
// Looking a row up in a term's postings costs about as much as passing over this many of them.
constexpr size_t kLookupCost = 32;
// How many postings of the weightiest term are read for a first threshold, beyond 2k.
constexpr size_t kPrimingPostings = 128;
constexpr size_t kUsualFinalists = 128, kMostFinalists = 4096;

struct Cursor {
  size_t at, stop, end;  // the term's postings in the window, and the end of them all
  float weight;
  float bound;  // on the term's part of any score in the window

  size_t size() const { return stop - at; }
};

struct Candidate {
  double score;
  uint32_t row;
};

// Adding to this is as adding to zero, but no sum gives it back, so it marks a row as untouched.
constexpr double kUntouched = -0.0;

// A thread's working memory, by a row's place in the window. Between uses, no score is touched
// and no row is a candidate.
struct Scratch {
  Scratch() { std::ranges::fill(scores, kUntouched); }

  double scores[kWidest];
  uint32_t touched[kWidest + 1];  // places; or, while a term is scanned, postings
  Candidate candidates[kWidest];
  bool is_candidate[kWidest + 1] = {};  // the last stands for any row outside the window
};

// The number of the sorted values that are under the key, with no branch that depends on them.
size_t count_under(const uint32_t* values, size_t size, uint32_t key) {
  const uint32_t* at = values;
  for (; size > 1; size -= size / 2) at += (at[size / 2 - 1] < key) * (size / 2);
  return at - values + (size && *at < key);
}

// A score that at least k of the candidates reach: the least of the best scores of k groups. It is
// under the k-th best, but takes no branch that depends on a score. Requires at least k.
float score_of_some(std::span<const Candidate> candidates, size_t k) {
  double least = kInfinity;
  for (size_t group = 0; group < k; group++) {
    double best = -kInfinity;
    for (size_t i = group; i < candidates.size(); i += k)
      best = std::max(best, candidates[i].score);
    least = std::min(least, best);
  }
  return least;
}

// How a sparse vector's postings are scored.
struct Products {
  const float* values;

  float operator()(size_t at, uint32_t) const { return values[at]; }
  float bound(float peak) const { return peak; }
};

// How a word's postings are scored.
template <class Count>
struct Saturations {
  const Count* counts;
  const uint32_t* lengths;
  Saturation saturate;
  float shrink;  // the most by which the search's mean length can shrink a row's penalty

  float operator()(size_t at, uint32_t row) const { return saturate(counts[at], lengths[row]); }
  float bound(float peak) const { return peak / (peak + shrink * (1 - peak)); }
};

template <class Scorer>
class MaxScore {
 public:
  MaxScore(const Corpus& corpus, Scorer scorer, const Selection& selection, int32_t number,
           Nearest& nearest, Scratch& scratch)
      : corpus_(corpus),
        rows_(address_of<uint32_t>(corpus.field().rows)),
        last_rows_(address_of<uint32_t>(corpus.field().last_rows)),
        peaks_(address_of<float>(corpus.field().peaks)),
        scorer_(scorer),
        selection_(selection),
        number_(number),
        nearest_(nearest),
        scratch_(scratch) {}

  size_t run(std::span<const WeightedPostings> terms) {
    size_t total = 0;
    cursors_.reserve(terms.size());
    for (const auto& [postings, weight] : terms) {
      cursors_.push_back({postings.first, postings.first, postings.end, weight, 0});
      total += postings.size();
    }
    present_.reserve(terms.size());
    optional_.reserve(terms.size());
    auto is_negative = [](const Cursor& cursor) { return cursor.weight < 0; };
    if (!corpus_.field().has_negatives && std::ranges::none_of(cursors_, is_negative)) prime();
    kth_.reset(nearest_.k());
    finalists_.reserve(kUsualFinalists);
    const uint32_t end = corpus_.end_row();
    double density = 1. * total / (end - corpus_.first_row());
    for (first_ = corpus_.first_row(); first_ < end; first_ += width_) {
      const double wanted = std::clamp<double>(kRowsPerWindow / density, kNarrowest, kWidest);
      width_ = std::min<uint32_t>(wanted, end - first_);
      density = (score_window() + 1.) / width_;
    }
    offer_finalists();
    return scored_;
  }

 private:
  // The least score that may still be among the best.
  float threshold() const { return std::max(floor_, -nearest_.bound()); }

  // Where no term lowers a score, the k-th best that one term gives is a floor for the k-th best. A
  // rare term's rows are spread thin, and the windows would come to that floor late.
  void prime() {
    std::ranges::sort(cursors_, std::greater(), &Cursor::weight);
    const size_t k = nearest_.k();
    auto has_enough = [&](const Cursor& cursor) { return cursor.end - cursor.at >= k; };
    const auto cursor = std::ranges::find_if(cursors_, has_enough);
    if (cursor == cursors_.end()) return;
    const size_t end =
        std::min(cursor->end, cursor->at + std::min<size_t>(kPrimingPostings + 2 * k, kWidest));
    size_t count = 0;
    for (size_t at = cursor->at; at < end; at++) {
      const uint32_t row = rows_[at];
      if (row < corpus_.first_row() || row >= corpus_.end_row()) break;
      scratch_.candidates[count++] = {cursor->weight * scorer_(at, row), row};
    }
    raise_floor(keep_selected(count));
  }

  // Raises the floor towards the k-th best of the candidates, and keeps those that reach it.
  // Requires that they are selected, and that their scores cannot fall.
  size_t raise_floor(size_t count) {
    const size_t k = nearest_.k();
    while (count >= k) {
      floor_ = std::max(floor_, score_of_some({scratch_.candidates, count}, k));
      const size_t before = std::exchange(count, keep_candidates(count, threshold()));
      if (8 * count > 7 * before) break;
    }
    return count;
  }

  // Returns how many rows the essential terms touched.
  size_t score_window() {
    present_.clear();
    double total = 0;
    for (Cursor& cursor : cursors_) {
      enter_window(cursor);
      if (!cursor.size()) continue;
      present_.push_back(&cursor);
      total += cursor.bound;
    }
    const float needed = threshold();
    if (present_.empty() || total < needed) return 0;

    // Those that spare the most postings for their bound are the first to be made optional.
    std::ranges::sort(present_, {}, [](const Cursor* c) { return c->bound / c->size(); });
    optional_.clear();
    double rest = 0;
    size_t touched = 0;
    for (Cursor* cursor : present_) {
      if (rest + cursor->bound < needed) {
        rest += cursor->bound;
        optional_.push_back(cursor);
      } else {
        touched = add_essential(*cursor, needed - (total - cursor->bound), touched);
      }
    }

    size_t count = keep_selected(collect_candidates(touched, needed - rest));
    if (count) std::ranges::sort(optional_, std::greater(), &Cursor::bound);
    for (size_t i = 0; i < optional_.size() && count; i++) {
      add_optional(*optional_[i], {scratch_.candidates, count});
      rest = std::max(0., rest - optional_[i]->bound);
      count = keep_candidates(count, needed - rest);
    }
    add_finalists(raise_floor(count));  // which is cheaper than adding rows that will not stay
    return touched;
  }

  // They wait to be offered, since most will be beaten, and a tie is settled by reading two ids.
  void add_finalists(size_t count) {
    for (const auto& [score, row] : std::span(scratch_.candidates, count)) {
      finalists_.push_back({-float(score), {row, number_}});
      kth_.offer(&finalists_.back().distance, 1);
    }
    floor_ = std::max(floor_, -kth_.value());
    if (finalists_.size() > kMostFinalists) offer_finalists();
  }

  void offer_finalists() {
    std::erase_if(finalists_, [&](const Hit& hit) { return hit.distance > kth_.value(); });
    for (const Hit& hit : finalists_) selection_.segment->ids->prefetch_offsets(hit.row.position);
    for (const Hit& hit : finalists_) nearest_.offer(hit);
    finalists_.clear();
  }

  void enter_window(Cursor& cursor) const {
    cursor.at = cursor.stop;
    if (cursor.at == cursor.end) return;
    const uint32_t end_row = first_ + width_;
    const size_t last = (cursor.end - 1) / kBlockPostings;
    size_t block = cursor.at / kBlockPostings;
    float peak = peaks_[block];
    while (block < last && last_rows_[block] < end_row) peak = std::max(peak, peaks_[++block]);
    cursor.stop = seek_in_block({cursor.at, cursor.end}, block, end_row);
    cursor.bound = bound(cursor, peak);
  }

  // The first of the postings whose row is at least this one, given the block that has it.
  size_t seek_in_block(PostingRange postings, size_t block, uint32_t row) const {
    const size_t first = std::max(postings.first, block * kBlockPostings);
    const size_t end = std::min(postings.end, (block + 1) * kBlockPostings);
    return first + count_under(rows_ + first, end - first, row);
  }

  float bound(const Cursor& cursor, float peak) const {
    const float most = kSlack * std::abs(cursor.weight) * scorer_.bound(peak);
    return most >= 0 ? most : 0;  // a NaN, from a file that was tampered with, would not sort
  }

  // Adds the cursor's postings from `at` to `stop`. Like the next, it takes and returns the number
  // of rows that have been touched.
  size_t add_run(const Cursor& cursor, size_t at, size_t stop, size_t touched) {
    const Scorer scorer = scorer_;
    const uint32_t first = first_, width = width_, *rows = rows_;
    const float weight = cursor.weight;
    Scratch& scratch = scratch_;
    scored_ += stop - at;
    for (uint32_t place; at < stop && (place = rows[at] - first) < width; at++) {
      const float part = weight * scorer(at, rows[at]);
      double& score = scratch.scores[place];
      scratch.touched[touched] = place;
      touched += std::bit_cast<uint64_t>(score) == std::bit_cast<uint64_t>(kUntouched);
      score += part + 0.0;  // which is never a negative zero
    }
    return touched;
  }

  // Passes over each block in which the term gives less than `least`: its rows cannot make it.
  size_t add_essential(const Cursor& cursor, double least, size_t touched) {
    if (least <= 0) return add_run(cursor, cursor.at, cursor.stop, touched);
    for (size_t at = cursor.at, stop; at < cursor.stop; at = stop) {
      const size_t block = at / kBlockPostings;
      stop = std::min(cursor.stop, (block + 1) * kBlockPostings);
      if (bound(cursor, peaks_[block]) >= least) touched = add_run(cursor, at, stop, touched);
    }
    return touched;
  }

  // The rows that have an essential term, and at least this score so far.
  size_t collect_candidates(size_t touched, double least) {
    size_t count = 0;
    least -= margin();
    for (const uint32_t place : std::span(scratch_.touched, touched)) {
      const double score = std::exchange(scratch_.scores[place], kUntouched);
      scratch_.candidates[count] = {score, first_ + place};
      count += score >= least;
    }
    return count;
  }

  size_t keep_selected(size_t count) {
    if (selection_.is_whole()) return count;
    const std::span found(scratch_.candidates, count);
    auto is_left_out = [&](const Candidate& each) { return !selection_.contains(each.row); };
    return std::ranges::remove_if(found, is_left_out).begin() - found.begin();
  }

  size_t keep_candidates(size_t count, double least) {
    size_t kept = 0;
    least -= margin();
    for (const Candidate candidate : std::span(scratch_.candidates, count)) {
      scratch_.candidates[kept] = candidate;
      kept += candidate.score >= least;
    }
    return kept;
  }

  // A sum that is this far under the threshold may still round to it.
  double margin() const { return (kSlack - 1) * std::abs(threshold()); }

  void add_optional(const Cursor& cursor, std::span<Candidate> candidates) {
    const bool are_few = kLookupCost * candidates.size() < cursor.size();
    are_few ? add_by_lookups(cursor, candidates) : add_by_scan(cursor, candidates);
  }

  void add_by_lookups(const Cursor& cursor, std::span<Candidate> candidates) {
    const size_t first_block = cursor.at / kBlockPostings;
    const size_t blocks = (cursor.stop - 1) / kBlockPostings - first_block;
    for (auto& [score, row] : candidates) {
      const size_t block = first_block + count_under(last_rows_ + first_block, blocks, row);
      const size_t at =
          std::min(seek_in_block({cursor.at, cursor.stop}, block, row), cursor.stop - 1);
      score += (rows_[at] == row) * (cursor.weight * scorer_(at, row));
    }
    scored_ += candidates.size();
  }

  // Reads the row of each posting, and scores only those of the candidates.
  void add_by_scan(const Cursor& cursor, std::span<Candidate> candidates) {
    auto& [scores, postings, _, is_candidate] = scratch_;
    const uint32_t first = first_, *rows = rows_;
    for (const auto& [score, row] : candidates) is_candidate[row - first] = true;
    size_t count = 0;
    for (size_t at = cursor.at, stop = std::min(cursor.stop, at + kWidest); at < stop; at++) {
      postings[count] = at;
      count += is_candidate[std::min(rows[at] - first, kWidest)];
    }
    for (const uint32_t at : std::span(postings, count)) {
      scores[rows[at] - first] = cursor.weight * scorer_(at, rows[at]);
    }
    for (auto& [score, row] : candidates) {
      score += std::exchange(scores[row - first], kUntouched);
      is_candidate[row - first] = false;
    }
    scored_ += count;
  }

  const Corpus& corpus_;
  const uint32_t* rows_;
  const uint32_t* last_rows_;
  const float* peaks_;
  const Scorer scorer_;
  const Selection& selection_;
  const int32_t number_;
  Nearest& nearest_;
  Scratch& scratch_;

  std::vector<Cursor> cursors_;
  std::vector<Cursor*> present_, optional_;  // in the window
  uint32_t first_ = 0, width_ = 0;           // the window
  float floor_ = -kInfinity;                 // k selected rows are known to score at least this
  std::vector<Hit> finalists_;
  NthSmallest kth_;  // of the distances of all the finalists so far
  size_t scored_ = 0;
};

}  // namespace

size_t score_postings(const Corpus& corpus, std::span<const WeightedPostings> terms,
                      float mean_length, const Selection& selection, int32_t number,
                      Nearest& nearest) {
  thread_local const auto scratch = std::make_unique<Scratch>();
  auto run = [&](auto scorer) {
    return MaxScore(corpus, scorer, selection, number, nearest, *scratch).run(terms);
  };
  const SparseField& field = corpus.field();
  if (!field.mean_length) return run(Products{address_of<float>(field.values)});
  auto run_on_words = [&]<class Count>(const Count* counts) {
    const float shrink = std::min(1.f, field.mean_length / mean_length);
    const uint32_t* lengths = address_of<uint32_t>(field.lengths);
    return run(Saturations<Count>{counts, lengths, Saturation(mean_length), shrink});
  };
  return field.has_bytes ? run_on_words(address_of<uint8_t>(field.values))
                         : run_on_words(address_of<float>(field.values));
}

}  // namespace nearkin
