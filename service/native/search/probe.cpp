#include "search/probe.h"

#include <utility>

#include "search/list_queue.h"
#include "search/nth_smallest.h"

namespace nearkin {
namespace {

// With no reranking, rows this many standard deviations of rounding past the k-th are estimated
// again, finely.
constexpr float kRoundingDeviations = 4;

constexpr float kCollectingSlack = 0.4f;

// Vectors are prefetched this far ahead of the one being scored.
constexpr size_t kVectorBytesAhead = 3072;

// A thread gives back the memory that a query took for more estimates than this.
constexpr size_t kKeptEstimates = 1 << 20;

// How far ahead of the scan to prefetch. Codes that come from main memory need a longer start,
// which only crowds the tables out of the first cache where they do not.
size_t blocks_ahead(const Model& model, size_t stored_rows) {
  constexpr size_t kCachedBytes = 16 << 20, kStartBytes = 7000;
  const size_t record_bytes = 4 + model.code_bytes();
  if (stored_rows * record_bytes < kCachedBytes) return 1;
  return std::max<size_t>(1, kStartBytes / (kBlockRows * record_bytes));
}

// An entry of the codes of one of a plan's selections.
struct EntryAddress {
  int32_t selection;
  uint32_t entry;
};

// Up to 64 entries of a list.
struct Block {
  const uint8_t* bytes;
  EntryAddress first;
  uint32_t rows;
};

// A list whose estimates are kept, so that the window of rows to rerank can widen later.
struct ScannedList {
  size_t first_block, end_block;
  float radius, least;
  float collected = -kInfinity;  // its rows up to this estimate are candidates already
};

// An entry whose row may be reranked.
struct Candidate {
  float estimate, radius;
  EntryAddress address;
};

// Kept per thread, so that a query allocates nothing.
struct Scratch {
  Lookup lookup;
  ListQueue queue;
  NthSmallest kth, last_reranked;
  std::vector<ScannedList> lists;
  std::vector<Block> blocks;      // those of the scanned lists, then those of the next
  std::vector<uint64_t> waiting;  // per block, the selected rows that are not candidates yet
  Buffer<float> estimates;        // 64 for each scanned block
  std::vector<Candidate> candidates;
  std::vector<EntryAddress> left_out;
  std::vector<uint8_t> record;
};

// The state of one query's probe.
class Prober {
 public:
  Prober(const Probe& probe, const ListRows& rows, const std::vector<Selection>& selections,
         Nearest& nearest, Work& work, Scratch& scratch)
      : probe_(probe),
        model_(*probe.model),
        effort_(probe.effort),
        rows_(rows),
        selections_(selections),
        nearest_(nearest),
        work_(work),
        s_(scratch),
        by_count_(effort_.rerank > nearest.k()),
        blocks_ahead_(blocks_ahead(model_, rows.stored)),
        scan_rule_(effort_, model_, s_.lookup, rows.per_list, rows.selected, nearest.k()),
        rerank_rule_(effort_, model_, s_.lookup, nearest.k()) {}

  void run(const float* query) {
    model_.prepare(query, s_.lookup);
    s_.queue.reset(s_.lookup.keys);
    s_.kth.reset(nearest_.k());
    if (by_count_) s_.last_reranked.reset(*effort_.rerank);
    s_.lists.clear(), s_.blocks.clear(), s_.waiting.clear(), s_.candidates.clear();
    find_left_out();
    find_next_list();
    scan_lists();
    if (effort_.rerank == 0) {
      offer_estimates();
    } else {
      // Reranking can show that the estimates are worse than the scan took them to be.
      do rerank(query);
      while (!effort_.rerank && scan_lists());
    }
    work_.lists += visited_, work_.reranked += rerank_rule_.reranked();
    work_.difficulty = scan_rule_.difficulty();
  }

 private:
  const DenseField& field(int32_t selection) const { return selections_[selection].segment->dense; }

  RowAddress row_of(EntryAddress address) const {
    return {field(address.selection).codes->row_of(address.entry), address.selection};
  }

  void find_left_out() {
    s_.left_out.clear();
    for (const auto [position, selection] : nearest_.left_out()) {
      if (!std::ranges::count(probe_.selections, uint32_t(selection))) continue;
      s_.left_out.push_back({selection, field(selection).codes->entry_of(position)});
    }
  }

  // Returns whether it scanned any. It stays one list ahead, so that the last block of a list can
  // prefetch the next.
  bool scan_lists() {
    const size_t before = visited_;
    while (scanned_blocks_ < s_.blocks.size() && wants_next_list()) {
      const RankedList ranked = next_;
      const size_t end_block = s_.blocks.size();
      visited_ = popped_;
      find_next_list();
      scan_list(ranked, end_block);
    }
    return visited_ > before;
  }

  // Finds the nearest list left that has a selected row. Its blocks go at the end of `blocks`.
  void find_next_list() {
    const size_t before = s_.blocks.size();
    while (s_.blocks.size() == before && popped_ < model_.lists()) {
      next_ = s_.queue.pop();
      popped_++;
      if (!rows_.per_list[next_.list]) continue;
      for (const uint32_t number : probe_.selections) {
        field(number).codes->prefetch_start(next_.list);
      }
      for (const uint32_t number : probe_.selections) add_blocks(number, next_.list);
    }
  }

  void add_blocks(int32_t number, uint32_t list) {
    const Mask& entries = selections_[number].entries;
    const Codes& codes = *field(number).codes;
    const size_t end = codes.start(list + 1);
    for (size_t first = codes.start(list); first < end; first += kBlockRows) {
      const uint32_t rows = std::min(kBlockRows, end - first);
      uint64_t selected = entries.bits(first, rows);
      for (const auto [selection, entry] : s_.left_out) {
        if (selection == number && entry - first < rows) selected &= ~(1ull << (entry - first));
      }
      if (!selected) continue;
      s_.blocks.push_back({codes.read(first, rows), {number, uint32_t(first)}, rows});
      s_.waiting.push_back(selected);
    }
  }

  // The greatest estimate that can still change the k-th, or the last of a fixed count to rerank.
  float bound() const { return by_count_ ? s_.last_reranked.value() : s_.kth.value(); }

  bool wants_next_list() {
    if (popped_ <= effort_.least_lists || bound() == kInfinity || !scan_rule_.is_due()) return true;
    const float kth = s_.kth.value(), radius = model_.radius(next_.list);
    const float unseen_variance = rerank_rule_.unseen_variance(kth, radius);
    return scan_rule_.wants_more(next_.list, next_.key, kth, unseen_variance);
  }

  void scan_list(RankedList ranked, size_t end_block) {
    model_.open(ranked.list, s_.lookup);
    const Lookup& lookup = s_.lookup;
    const Kernels& kernel = kernels();
    const ScanBlock scan_block = model_.has_nibbles() ? kernel.scan_nibbles : kernel.scan_bytes;
    Scan scan{lookup.tables.bytes.data(),
              model_.code_bytes(),
              lookup.step,
              lookup.bias,
              lookup.bases[ranked.list],
              bound()};
    if (s_.estimates.size() < end_block * kBlockRows) s_.estimates.resize(end_block * kBlockRows);
    const size_t first_block = std::exchange(scanned_blocks_, end_block);
    size_t selected = 0, hits = 0;
    for (size_t number = first_block; number < end_block; number++) {
      const Block& block = s_.blocks[number];
      const Block& ahead = s_.blocks[std::min(number + blocks_ahead_, s_.blocks.size() - 1)];
      float* estimates = &s_.estimates[number * kBlockRows];
      uint64_t passed =
          scan_block(scan, block.bytes, block.rows, ahead.bytes, estimates) & s_.waiting[number];
      selected += std::popcount(s_.waiting[number]);
      work_.scanned += block.rows;
      if (!passed) continue;
      hits += std::popcount(passed);
      s_.kth.offer(estimates, passed);
      if (by_count_) s_.last_reranked.offer(estimates, passed);
      scan.bound = bound();
    }
    const Summary summary = kernel.summarize(&s_.estimates[first_block * kBlockRows],
                                             &s_.waiting[first_block], end_block - first_block);
    s_.lists.push_back({first_block, end_block, model_.radius(ranked.list), summary.least});
    scan_rule_.observe(ranked.key, summary, selected, hits);
  }

  // Makes candidates of the scanned rows in the window, and keeps the candidates sorted. A list
  // that has any gives up those within `slack` more of the width too, in case the window widens.
  void collect(RerankWindow window, float slack = 0) {
    const auto within = kernels().within;
    const size_t before = s_.candidates.size();
    for (ScannedList& list : s_.lists) {
      float edge = window.edge(list.radius);
      if (edge < list.least || edge <= list.collected) continue;
      if (edge > window.kth) edge += slack * (edge - window.kth);
      list.collected = edge;
      for (size_t number = list.first_block; number < list.end_block; number++) {
        const float* estimates = &s_.estimates[number * kBlockRows];
        const auto [selection, first] = s_.blocks[number].first;
        uint64_t passed = within(estimates, edge) & s_.waiting[number];
        s_.waiting[number] &= ~passed;
        for (; passed; passed &= passed - 1) {
          const uint32_t i = std::countr_zero(passed);
          field(selection).codes->prefetch_row_of(first + i);
          s_.candidates.push_back({estimates[i], list.radius, {selection, first + i}});
        }
      }
    }
    if (s_.candidates.size() > before) std::ranges::sort(s_.candidates, {}, &Candidate::estimate);
  }

  void offer_estimates() {
    const bool finely = effort_.rerank_tolerance < kInfinity;
    collect({bound() + finely * kRoundingDeviations * s_.lookup.rounding});
    s_.record.resize(4 + model_.code_bytes());
    for (const Candidate& candidate : s_.candidates) {
      float estimate = candidate.estimate;
      if (finely) {
        uint8_t* record = s_.record.data();
        const auto [selection, entry] = candidate.address;
        const size_t list = field(selection).codes->copy_record(entry, record);
        estimate = model_.estimate_finely(list, record, s_.lookup);
      }
      nearest_.offer({model_.distance_of(estimate, s_.lookup), row_of(candidate.address)});
    }
  }

  RerankWindow window() const {
    if (effort_.rerank || bound() == kInfinity) return {bound()};
    const bool has_k = rerank_rule_.reranked() >= nearest_.k();
    const float kth = has_k ? model_.estimate_of(nearest_.bound(), s_.lookup) : bound();
    return rerank_rule_.window(kth, scan_rule_.caution());
  }

  // Reranks until no scanned row is left in the window, which moves with each row reranked.
  void rerank(const float* query) {
    const size_t ahead = std::clamp<size_t>(kVectorBytesAhead / (4 * model_.dimension()), 2, 8);
    std::vector<Candidate>& candidates = s_.candidates;
    RerankWindow now = window();
    auto matters = [&](const Candidate& c) { return !(c.estimate > now.edge(c.radius)); };
    size_t before;
    do {
      before = rerank_rule_.reranked();
      collect(now, kCollectingSlack);
      size_t kept = 0;
      for (size_t i = 0, fetched = 0; i < candidates.size(); i++) {
        for (; fetched < std::min(i + 1 + ahead, candidates.size()); fetched++) {
          const Candidate& soon = candidates[fetched];
          if (!matters(soon)) continue;
          const RowAddress row = row_of(soon.address);
          field(row.selection).prefetch_vector(row.position);
        }
        if (!matters(candidates[i])) {
          candidates[kept++] = candidates[i];
          continue;
        }
        score(query, candidates[i]);
        if (rerank_rule_.reranked() >= nearest_.k()) now = window();
      }
      candidates.resize(kept);
    } while (!effort_.rerank && rerank_rule_.reranked() > before);
  }

  void score(const float* query, const Candidate& candidate) {
    const RowAddress row = row_of(candidate.address);
    const DenseField& dense = field(row.selection);
    const Distance distance = kernels().distance[size_t(model_.metric())][dense.halves];
    const float exact = distance(query, dense.vector(row.position), dense.dimension);
    nearest_.offer({exact, row});
    rerank_rule_.observe(candidate.estimate, model_.estimate_of(exact, s_.lookup),
                         candidate.radius);
  }

  const Probe& probe_;
  const Model& model_;
  const Effort& effort_;
  const ListRows& rows_;
  const std::vector<Selection>& selections_;
  Nearest& nearest_;
  Work& work_;
  Scratch& s_;
  const bool by_count_;
  const size_t blocks_ahead_;
  ScanRule scan_rule_;
  RerankRule rerank_rule_;
  RankedList next_;
  size_t popped_ = 0, visited_ = 0, scanned_blocks_ = 0;
};

}  // namespace

ListRows::ListRows(const Probe& probe, const std::vector<Selection>& selections)
    : per_list(round_up(probe.model->lists(), kPanelWidth)) {
  for (const uint32_t number : probe.selections) {
    const Selection& selection = selections[number];
    const Codes& codes = *selection.segment->dense.codes;
    selected += selection.count, stored += codes.size();
    for (size_t list = 0; list < codes.lists(); list++) {
      per_list[list] += selection.entries.count_between(codes.start(list), codes.start(list + 1));
    }
  }
}

void run_probe(const Probe& probe, const ListRows& rows, const std::vector<Selection>& selections,
               const float* query, Nearest& nearest, Work& work) {
  thread_local Scratch scratch;
  Prober(probe, rows, selections, nearest, work, scratch).run(query);
  if (scratch.estimates.size() > kKeptEstimates) scratch = {};
}

}  // namespace nearkin
