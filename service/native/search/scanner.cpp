#include "search/scanner.h"

#include <cfloat>
#include <utility>

namespace nearkin {

void Scanner::reset(const Model& model, Lookup& lookup, const std::vector<Selection>& selections,
                    std::span<const uint32_t> numbers, const Nearest& nearest, size_t count) {
  model_ = &model, lookup_ = &lookup, selections_ = &selections, numbers_ = numbers;
  has_count_ = count > nearest.k(), leaves_out_ = !nearest.left_out().empty();
  router_.reset(model, lookup), has_last_lists_ = false;
  kth_.reset(nearest.k());
  if (has_count_) nth_.reset(count);
  marks_.clear();
  for (const RowAddress row : nearest.left_out()) marks_[row].is_left_out = true;
  ranked_.clear(), lists_.clear(), queue_.clear(), sources_.clear();
  popped_ = scanned_ = based_ = collected_ = 0;
  queue_lists(kScanBlocks);
  for (size_t block = 0; block < std::min(kScanBlocks, queue_.size()); block++) {
    prefetch(queue_[block].bytes, queue_[block].rows * model.record_bytes());
  }
}

// Takes lists from the router until this many blocks are queued, or no list is left.
void Scanner::queue_lists(size_t blocks) {
  while (!has_last_lists_ && queue_.size() < blocks) {
    const RankedList ranked = router_.pop();
    if (ranked.key == kInfinity) return;
    queue_list(ranked);
  }
}

size_t Scanner::queue_tight_lists(float most_key) {
  for (const RankedList ranked : router_.take_tight_lists(most_key)) queue_list(ranked);
  const std::span<const RankedList> queued = next();
  const auto last = std::find_if(queued.rbegin(), queued.rend(), [&](RankedList ranked) {
    return ranked.key <= most_key && model_->tight_lists(ranked.list) & 1;
  });
  return queued.rend() - last;
}

void Scanner::queue_last_lists(std::vector<uint8_t> flags) {
  for (const RankedList taken : ranked_) flags[taken.list] = 0;
  for (uint32_t list = 0; list < flags.size(); list++) {
    if (flags[list]) queue_list({list, kInfinity});
  }
  has_last_lists_ = true;
}

void Scanner::queue_list(RankedList ranked) {
  const uint32_t rank = popped_++, first_block = queue_.size();
  for (const uint32_t number : numbers_) queue_blocks(number, ranked.list);
  if (queue_.size() == first_block) return;
  model_->prefetch_base(ranked.list);
  ranked_.push_back(ranked);
  lists_.push_back({rank, first_block, uint32_t(queue_.size())});
}

void Scanner::queue_blocks(int32_t number, uint32_t list) {
  const Codes& codes = *(*selections_)[number].codes;
  const size_t start = codes.start(list), end = codes.start(list + 1);
  const uint8_t* bytes = codes.read(start, end - start);
  for (size_t first = start; first < end; first += kBlockRows) {
    const uint32_t rows = std::min(kBlockRows, end - first);
    queue_.push({bytes + (first - start) * codes.record_bytes(), rows, 0});
    sources_.push_back({number, uint32_t(first)});
  }
}

// Scans the next list's blocks, which end here, and perhaps some of the later lists' with them.
void Scanner::scan_through(size_t end_block) {
  const Scan scan = model_->scan(ranked_[scanned_].list, *lookup_);
  while (queue_.scanned() < end_block) {
    queue_lists(queue_.wanted());
    const size_t first = queue_.scanned(), end = first + kScanBlocks;
    for (; based_ < lists_.size() && lists_[based_].first_block < end; based_++) {
      const float base = model_->base(ranked_[based_].list, *lookup_);
      for (size_t block = lists_[based_].first_block; block < lists_[based_].end_block; block++) {
        queue_[block].base = base;
      }
    }
    for (size_t block = first; block < std::min(end, queue_.size()); block++) {
      const auto [number, entry] = sources_[block];
      (*selections_)[number].codes->prefetch_rows_of(entry, queue_[block].rows);
    }
    queue_.scan(*model_, scan, model_->has_one_codebook_set() ? queue_.size() : end_block);
  }
}

ListYield Scanner::scan_next() {
  scan_through(lists_[scanned_].end_block);
  const auto [number, key] = ranked_[scanned_];
  List& list = lists_[scanned_++];
  ListYield yield{key, {}};
  for (size_t block = list.first_block; block < list.end_block; block++) {
    yield.entries += queue_[block].rows;
    if (leaves_out_) hide_left_out(block, yield);
    const Summary summary = queue_.summary(block);
    yield.estimates = {std::min(yield.estimates.least, summary.least),
                       yield.estimates.sum + summary.sum};
  }
  list.radius = model_->radius(number), list.least = yield.estimates.least;
  if (list.least <= bound()) count_rows(list, yield);
  return yield;
}

// The entries whose estimates are at most `edge`.
Scanner::Near Scanner::near(size_t block, float edge) {
  if (edge < queue_.summary(block).least) return {};
  const auto [number, first_entry] = sources_[block];
  const Selection& selection = (*selections_)[number];
  // The estimates past a block's end are infinite.
  const uint64_t all = kernels().within(queue_.estimates(block), std::min(edge, FLT_MAX));
  const uint32_t* rows = selection.codes->rows_of(first_entry, queue_[block].rows, spare_rows_);
  const uint64_t selected = selection.is_whole() ? all : selection.keep(rows, all);
  return {selected, all ^ selected, rows};
}

// Lowers the bound by the list's entries whose rows are selected and have not been met.
void Scanner::count_rows(const List& list, ListYield& yield) {
  // No row of the first list has been met, and most will not be worth remembering.
  const bool are_all_new = scanned_ == 1;
  for (size_t block = list.first_block; are_all_new && block < list.end_block; block++) {
    offer(queue_.estimates(block), near(block, bound()).selected);
  }
  for (size_t block = list.first_block; block < list.end_block; block++) {
    const auto [selected, unselected, rows] = near(block, bound());
    if (unselected) yield.unselected += std::popcount(unselected);
    uint64_t hits = 0;
    for (uint64_t left = selected; left; left &= left - 1) {
      const int i = std::countr_zero(left);
      Marks& marks = marks_[{rows[i], sources_[block].selection}];
      const bool is_new = !std::exchange(marks.is_counted, true);
      hits |= uint64_t(is_new) << i, yield.hits += is_new, yield.near++;
    }
    if (selected && !are_all_new) offer(queue_.estimates(block), hits);
  }
}

// Calibration leaves rows out, and its searches must run just as if they were not stored.
void Scanner::hide_left_out(size_t block, ListYield& yield) {
  float* estimates = queue_.estimates(block);
  const auto [selected, _, rows] = near(block, bound());
  for (uint64_t left = selected; left; left &= left - 1) {
    const int i = std::countr_zero(left);
    if (!marks_[{rows[i], sources_[block].selection}].is_left_out) continue;
    estimates[i] = kInfinity, yield.entries--;
    queue_.summary(block) = kernels().summarize(estimates);
  }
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
    for (size_t block = list.first_block; block < list.end_block; block++) {
      const float* estimates = queue_.estimates(block);
      const auto [number, first_entry] = sources_[block];
      const auto [selected, _, rows] = near(block, edge);
      for (uint64_t left = selected; left; left &= left - 1) {
        const int i = std::countr_zero(left);
        if (estimates[i] <= list.collected) continue;
        add({estimates[i], list.radius, {rows[i], number}, first_entry + i});
      }
    }
    list.collected = edge;
  }
}

}  // namespace nearkin
