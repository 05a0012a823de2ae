#include "search/scanner.h"

#include <cfloat>
#include <utility>

namespace nearkin {
namespace {

// A run is prefetched while the one this many before it is scanned.
constexpr size_t kRunsAhead = 2;

}  // namespace

void Scanner::reset(const Model& model, Lookup& lookup, const std::vector<Selection>& selections,
                    std::span<const uint32_t> numbers, const Nearest& nearest, size_t count) {
  model_ = &model, lookup_ = &lookup, selections_ = &selections, numbers_ = numbers;
  has_count_ = count > nearest.k(), leaves_out_ = !nearest.left_out().empty();
  router_.reset(model, lookup);
  kth_.reset(nearest.k());
  if (has_count_) nth_.reset(count);
  marks_.clear();
  for (const RowAddress row : nearest.left_out()) marks_[row].is_left_out = true;
  ranked_.clear(), lists_.clear(), runs_.clear();
  popped_ = scanned_ = used_estimates_ = collected_ = 0;
  for (size_t at = 0; at < kRunsAhead; at++) {
    find_lists(at + 1);
    if (at == runs_.size()) break;
    prefetch(runs_[at].bytes, runs_[at].entries * model.record_bytes());
    (*selections_)[runs_[at].selection].codes->prefetch_rows_of(runs_[at].first, runs_[at].entries);
  }
}

// Takes lists from the router until there are this many runs, or no list is left.
void Scanner::find_lists(size_t runs) {
  while (runs_.size() < runs) {
    const RankedList ranked = router_.pop();
    if (ranked.key == kInfinity) return;
    const uint32_t rank = popped_++, first_run = runs_.size();
    for (const uint32_t number : numbers_) add_runs(number, ranked.list);
    if (runs_.size() == first_run) continue;
    model_->prefetch_base(ranked.list);
    ranked_.push_back(ranked);
    lists_.push_back({rank, first_run, uint32_t(runs_.size())});
  }
}

void Scanner::add_runs(int32_t number, uint32_t list) {
  const Codes& codes = *(*selections_)[number].codes;
  for (size_t first = codes.start(list), end = codes.start(list + 1); first < end;
       first += kRunRows) {
    const uint32_t count = std::min(kRunRows, end - first);
    runs_.push_back({codes.read(first, count), number, uint32_t(first), count, used_estimates_});
    used_estimates_ += round_up(count, kBlockRows);
  }
}

ListYield Scanner::scan_next() {
  find_lists(lists_[scanned_].end_run + kRunsAhead);
  if (estimates_.size() < used_estimates_) estimates_.resize(2 * used_estimates_);
  const auto [number, key] = ranked_[scanned_];
  List& list = lists_[scanned_++];
  const Scan scan = model_->scan(number, model_->base(number, *lookup_), *lookup_);
  const ScanRun scan_run = model_->scan_kernel();
  ListYield yield{key, {}};
  for (size_t at = list.first_run; at < list.end_run; at++) {
    const Run &run = runs_[at], &ahead = runs_[std::min(at + kRunsAhead, runs_.size() - 1)];
    (*selections_)[ahead.selection].codes->prefetch_rows_of(ahead.first, ahead.entries);
    Summary summary = scan_run(scan, {run.bytes, run.entries}, {ahead.bytes, ahead.entries},
                               &estimates_[run.first_estimate]);
    yield.entries += run.entries;
    if (summary.least <= bound()) count_rows(run, summary, yield);
    yield.estimates = {std::min(yield.estimates.least, summary.least),
                       yield.estimates.sum + summary.sum};
  }
  list.radius = model_->radius(number), list.least = yield.estimates.least;
  return yield;
}

template <class Edge, class Visit>
size_t Scanner::for_each_block(const Run& run, Edge edge, Visit visit) {
  const Selection& selection = (*selections_)[run.selection];
  const Codes& codes = *selection.codes;
  size_t unselected = 0;
  for (size_t done = 0; done < run.entries; done += kBlockRows) {
    float* estimates = &estimates_[run.first_estimate + done];
    // The estimates past a run's end are infinite.
    const uint64_t near = kernels().within(estimates, std::min(edge(), FLT_MAX));
    if (!near) continue;
    uint32_t spare[kBlockRows];
    const uint32_t* rows =
        codes.rows_of(run.first + done, std::min(kBlockRows, run.entries - done), spare);
    const uint64_t selected = selection.is_whole() ? near : selection.keep(rows, near);
    if (selected != near) unselected += std::popcount(near ^ selected);
    visit(run.first + done, estimates, rows, selected);
  }
  return unselected;
}

// Lowers the bound by the run's entries whose rows are selected and have not been met.
void Scanner::count_rows(const Run& run, Summary& summary, ListYield& yield) {
  auto edge = [&] { return bound(); };
  if (leaves_out_) hide_left_out(run, summary, yield);
  // No row of the first list has been met, and most will not be worth remembering.
  const bool are_all_new = scanned_ == 1;
  if (are_all_new) {
    for_each_block(run, edge, [&](uint32_t, float* estimates, const uint32_t*, uint64_t near) {
      offer(estimates, near);
    });
  }
  yield.unselected += for_each_block(
      run, edge, [&](uint32_t, float* estimates, const uint32_t* rows, uint64_t near) {
        yield.near += std::popcount(near);
        uint64_t hits = 0;
        for (; near; near &= near - 1) {
          const int i = std::countr_zero(near);
          const bool is_new = !std::exchange(marks_[{rows[i], run.selection}].is_counted, true);
          hits |= uint64_t(is_new) << i, yield.hits += is_new;
        }
        if (!are_all_new) offer(estimates, hits);
      });
}

// Calibration leaves rows out, and its searches must run just as if they were not stored.
void Scanner::hide_left_out(const Run& run, Summary& summary, ListYield& yield) {
  auto hide = [&](uint32_t, float* estimates, const uint32_t* rows, uint64_t near) {
    for (; near; near &= near - 1) {
      const int i = std::countr_zero(near);
      if (marks_[{rows[i], run.selection}].is_left_out) estimates[i] = kInfinity, yield.entries--;
    }
  };
  for_each_block(run, [&] { return bound(); }, hide);
  const size_t blocks = round_up(run.entries, kBlockRows) / kBlockRows;
  summary = kernels().summarize(&estimates_[run.first_estimate], blocks);
}

void Scanner::offer(const float* estimates, uint64_t entries) {
  kth_.offer(estimates, entries);
  if (has_count_) nth_.offer(estimates, entries);
}

void Scanner::collect(RerankWindow window, float slack, std::vector<Candidate>& candidates) {
  const size_t earlier = collected_;
  auto add = [&](Candidate found) {
    Marks& marks = marks_[found.row];
    if (marks.is_left_out) return;
    if (!marks.candidate) {
      marks.candidate = ++collected_;
      candidates.push_back(found);
    } else if (marks.candidate > earlier) {  // of its two entries, the lesser estimate stands
      Candidate& twin = candidates.end()[-1 - ptrdiff_t(collected_ - marks.candidate)];
      if (found.estimate < twin.estimate) twin = found;
    }
  };
  for (List& list : std::span(lists_).first(scanned_)) {
    float edge = window.edge(list.radius);
    if (edge < list.least || edge <= list.collected) continue;
    if (edge > window.kth) edge += slack * (edge - window.kth);
    for (const Run& run : std::span(runs_).subspan(list.first_run, list.end_run - list.first_run)) {
      auto add_block = [&](uint32_t first, float* estimates, const uint32_t* rows, uint64_t near) {
        for (; near; near &= near - 1) {
          const int i = std::countr_zero(near);
          if (estimates[i] <= list.collected) continue;
          add({estimates[i], list.radius, {rows[i], run.selection}, first + i});
        }
      };
      for_each_block(run, [&] { return edge; }, add_block);
    }
    list.collected = edge;
  }
}

}  // namespace nearkin
