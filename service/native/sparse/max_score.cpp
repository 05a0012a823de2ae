// The rows are taken a window at a time. In a window, each term has a bound, from its blocks. The
// terms of least bound, as many as could not together lift a row into the best k, are optional; the
// rest are essential. Only rows with an essential term are candidates, and each optional term is
// looked up only for the candidates that could still make it.
//
// A row's score is a sum of floats in a double, so it does not depend on the order of the terms.
#include "sparse/max_score.h"

#include <cmath>
#include <utility>

namespace nearkin {
namespace {

// Windows start small, since nothing can be skipped until k rows have been found.
constexpr uint32_t kFirstWindow = 256, kWindow = 8192;
// Covers the rounding of bounds, so that a row which ties with the k-th is never skipped.
constexpr float kSlack = 1.00001f;
// Looking a row up in a term's postings costs about as much as scoring this many of them.
constexpr size_t kLookupCost = 4;
// How many postings of the weightiest terms are read for a first threshold, beyond 2k of each.
constexpr size_t kPrimingPostings = 256, kPrimingTerms = 3;

struct Cursor {
  size_t at, end;
  float weight;
  float bound;  // on the term's part of any score in the window
  size_t stop;  // the term's postings in the window are before this
};

struct Candidate {
  double score;
  uint32_t row;
};

// A thread's working memory. Between uses, `scores` and `touched` are all zero.
struct Scratch {
  double scores[kWindow];
  uint64_t touched[kWindow / 64];
  Candidate candidates[kWindow];
};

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
    for (const auto& [postings, weight] : terms) {
      cursors_.push_back({postings.first, postings.end, weight, 0, 0});
    }
    prime();
    uint32_t width = floor_ > 0 || nearest_.bound() < kInfinity ? kWindow : kFirstWindow;
    for (first_ = corpus_.first_row(); first_ < corpus_.end_row(); first_ += width_) {
      width_ = std::min(width, corpus_.end_row() - first_);
      width = std::min(2 * width, kWindow);
      score_window();
    }
    return scored_;
  }

 private:
  // The least score that may still be among the best.
  float threshold() const { return std::max(floor_, -nearest_.bound()); }

  // Where no term lowers a score, the k-th best that any one term gives is a floor for the k-th
  // best score. A rare term's rows are spread thin, and the windows would come to that floor late.
  void prime() {
    auto is_negative = [](const Cursor& cursor) { return cursor.weight < 0; };
    if (corpus_.field().has_negatives || std::ranges::any_of(cursors_, is_negative)) return;
    std::ranges::sort(cursors_, std::greater(), &Cursor::weight);
    const size_t k = nearest_.k();
    size_t tried = 0;
    for (const Cursor& cursor : cursors_) {
      if (cursor.end - cursor.at < k) continue;
      if (tried++ == kPrimingTerms) break;
      const size_t end = std::min(cursor.end, cursor.at + kPrimingPostings + 2 * k);
      std::vector<float> parts;
      parts.reserve(end - cursor.at);
      for (size_t at = cursor.at; at < end; at++) {
        const uint32_t row = rows_[at];
        if (row < corpus_.first_row() || row >= corpus_.end_row()) break;
        const float part = cursor.weight * scorer_(at, row);
        if (part > threshold() && selection_.contains(row)) parts.push_back(part);
      }
      if (parts.size() < k) continue;
      std::ranges::nth_element(parts, parts.begin() + (k - 1), std::greater());
      floor_ = parts[k - 1];
    }
  }

  void score_window() {
    present_.clear();
    double total = 0;
    for (Cursor& cursor : cursors_) {
      if (!enter_window(cursor)) continue;
      present_.push_back(&cursor);
      total += cursor.bound;
    }
    const float needed = threshold();
    if (present_.empty() || total < needed) return;

    // Those that spare the most postings for their bound are the first to be made optional.
    std::ranges::sort(present_, {}, [](const Cursor* c) { return c->bound / (c->stop - c->at); });
    optional_.clear();
    double rest = 0;
    for (Cursor* cursor : present_) {
      if (rest + cursor->bound < needed) {
        rest += cursor->bound;
        optional_.push_back(cursor);
      } else {
        add_essential(*cursor, needed - (total - cursor->bound));
      }
    }

    size_t count = collect_candidates(needed - rest);
    if (count) std::ranges::sort(optional_, std::greater(), &Cursor::bound);
    for (size_t i = 0; i < optional_.size() && count; i++) {
      add_optional(*optional_[i], {scratch_.candidates, count});
      rest = std::max(0., rest - optional_[i]->bound);
      count = keep_candidates(count, needed - rest);
    }
    for (const auto& [score, row] : std::span(scratch_.candidates, count)) {
      nearest_.offer({-float(score), {row, number_}});
    }
  }

  // Moves the cursor to the window's first block, and bounds it there. False if it has no row here.
  bool enter_window(Cursor& cursor) const {
    if (cursor.at == cursor.end) return false;
    size_t block = block_of(cursor, first_);
    cursor.at = std::max(cursor.at, block * kBlockPostings);
    if (rows_[cursor.at] >= first_ + width_) return false;
    const size_t last = (cursor.end - 1) / kBlockPostings;
    if (block == last && rows_[cursor.end - 1] < first_) return cursor.at = cursor.end, false;
    float peak = peaks_[block];
    while (block < last && last_rows_[block] < first_ + width_) {
      peak = std::max(peak, peaks_[++block]);
    }
    cursor.stop = std::min(cursor.end, (block + 1) * kBlockPostings);
    cursor.bound = bound(cursor, peak);
    return true;
  }

  float bound(const Cursor& cursor, float peak) const {
    const float most = kSlack * std::abs(cursor.weight) * scorer_.bound(peak);
    return most >= 0 ? most : 0;  // a NaN, from a file that was tampered with, would not sort
  }

  // The first of the cursor's blocks that could hold the row.
  size_t block_of(const Cursor& cursor, uint32_t row) const {
    size_t block = cursor.at / kBlockPostings;
    const size_t last = (cursor.end - 1) / kBlockPostings;
    while (block < last && last_rows_[block] < row) block++;
    return block;
  }

  // Moves to the first posting whose row is at least this one. Requires that one is left.
  void seek(Cursor& cursor, uint32_t row) const {
    const size_t block = block_of(cursor, row);
    const size_t first = std::max(cursor.at, block * kBlockPostings);
    const size_t end = std::min(cursor.end, (block + 1) * kBlockPostings);
    uint32_t before = 0;
    for (size_t at = first; at < end; at++) before += rows_[at] < row;
    cursor.at = first + before;
  }

  // Calls visit(slot, part) for the cursor's postings in the window, up to `stop`, and moves on.
  template <class Visit>
  void score_run(Cursor& cursor, size_t stop, Visit visit) {
    const Scorer scorer = scorer_;
    const uint32_t first = first_, width = width_;
    const float weight = cursor.weight;
    size_t at = cursor.at;
    for (; at < stop && rows_[at] - first < width; at++) {
      visit(rows_[at] - first, weight * scorer(at, rows_[at]));
    }
    scored_ += at - cursor.at;
    cursor.at = at;
  }

  // Passes over each block in which the term gives less than `least`: its rows cannot make it.
  void add_essential(Cursor& cursor, double least) {
    if (rows_[cursor.at] < first_) seek(cursor, first_);
    while (cursor.at < cursor.stop) {
      const size_t block = cursor.at / kBlockPostings;
      const size_t stop = std::min(cursor.stop, (block + 1) * kBlockPostings);
      if (least > 0 && bound(cursor, peaks_[block]) < least) {
        if (stop == cursor.stop) return;  // the last block may go on into the next window
        cursor.at = stop;
        continue;
      }
      score_run(cursor, stop, [&](uint32_t slot, float part) {
        scratch_.scores[slot] += part;
        scratch_.touched[slot / 64] |= uint64_t(1) << slot % 64;
      });
      if (cursor.at < stop) return;
    }
  }

  // The selected rows that have an essential term, and at least this score so far.
  size_t collect_candidates(double least) {
    size_t count = 0;
    least -= margin();
    for (uint32_t word = 0; 64 * word < width_; word++) {
      for (uint64_t bits = std::exchange(scratch_.touched[word], 0); bits; bits &= bits - 1) {
        const uint32_t slot = 64 * word + std::countr_zero(bits);
        const double score = std::exchange(scratch_.scores[slot], 0);
        scratch_.candidates[count] = {score, first_ + slot};
        count += score >= least;
      }
    }
    if (selection_.is_whole()) return count;
    const std::span found(scratch_.candidates, count);
    auto is_left_out = [&](const Candidate& candidate) {
      return !selection_.contains(candidate.row);
    };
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

  void add_optional(Cursor& cursor, std::span<Candidate> candidates) {
    if (kLookupCost * candidates.size() < cursor.stop - cursor.at) {
      for (auto& [score, row] : candidates) {
        if (rows_[cursor.at] < row) seek(cursor, row);
        if (cursor.at == cursor.end) break;
        if (rows_[cursor.at] == row) score += cursor.weight * scorer_(cursor.at, row), scored_++;
      }
      return;
    }
    seek(cursor, first_);
    const size_t first = cursor.at;
    score_run(cursor, cursor.stop,
              [&](uint32_t slot, float part) { scratch_.scores[slot] = part; });
    for (auto& [score, row] : candidates) score += scratch_.scores[row - first_];
    for (size_t at = first; at < cursor.at; at++) scratch_.scores[rows_[at] - first_] = 0;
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
  float floor_ = -kInfinity;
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
