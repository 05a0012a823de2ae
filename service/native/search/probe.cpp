#include "search/probe.h"

#include "search/exact.h"
#include "search/occupied_lists.h"
#include "search/scanner.h"

namespace nearkin {
namespace {

// With no reranking, rows this many standard deviations of rounding past the k-th are estimated
// again, finely.
constexpr float kRoundingDeviations = 4;

// Rows are collected this share of the window's width past its edge, in case it widens. Its edge is
// surer the larger k is, so the share is at most 1 / sqrt(k).
constexpr float kCollectingSlack = 0.4f;

// The window's width is worked out anew when the reranked rows have grown by one part in this many.
constexpr size_t kReviews = 4;

// A thread gives back the memory that a query took for more estimates than fit in this.
constexpr size_t kKeptBytes = 1 << 23;

// The queries that are prepared together take about this much memory.
constexpr size_t kLookupBytes = 1 << 17;

// Finding the occupied lists takes about as long as scanning this many entries for each selected
// row, and for each list.
constexpr size_t kEntriesPerSelected = 4, kEntriesPerList = 3;

// Kept per thread, so that a query allocates nothing.
struct Scratch {
  std::vector<Lookup> lookups;  // of the queries that are prepared together
  Tables tables;
  Scanner scanner;
  std::vector<Candidate> candidates;  // not reranked
  std::vector<Candidate> due;         // being reranked
  std::vector<uint8_t> record;
};

// How much the selections of a probe hold.
struct Totals {
  Totals(const Probe& probe, const std::vector<Selection>& selections) {
    for (const uint32_t number : probe.selections) {
      const Selection& selection = selections[number];
      selected += selection.count, rows += selection.coded_rows;
      vector_bytes += selection.count * selection.segment->dense.vector_bytes();
    }
  }
  size_t selected = 0, rows = 0, vector_bytes = 0;
};

// The state of one query's probe.
class Prober {
 public:
  Prober(const Probe& probe, const std::vector<Selection>& selections, Nearest& nearest, Work& work,
         Lookup& lookup, Scratch& scratch)
      : probe_(probe),
        model_(*probe.model),
        effort_(probe.effort),
        selections_(selections),
        nearest_(nearest),
        work_(work),
        lookup_(lookup),
        s_(scratch),
        scanner_(scratch.scanner),
        totals_(probe, selections),
        scan_rule_(effort_, model_, lookup_, scanner_.router(), totals_.selected, totals_.rows,
                   nearest.k()),
        rerank_rule_(effort_, model_, lookup_, nearest.k()) {}

  void run(const float* query) {
    scanner_.reset(model_, lookup_, selections_, probe_.selections, nearest_,
                   effort_.rerank.value_or(0));
    s_.candidates.clear();
    scan_lists();
    if (is_exact_cheaper()) {
      score_all(query);
    } else if (effort_.rerank == 0) {
      offer_estimates();
    } else {
      // Reranking can show that the estimates are worse than the scan took them to be.
      do rerank(query);
      while (!effort_.rerank && scan_lists());
    }
    work_.lists += scanner_.passed(), work_.scanned += scanned_;
    work_.reranked += rerank_rule_.reranked();
    work_.difficulty = scan_rule_.difficulty();
  }

 private:
  const DenseField& field(int32_t selection) const { return selections_[selection].segment->dense; }

  // Returns whether it scanned any.
  bool scan_lists() {
    bool has_scanned = false;
    for (; wants_next_list() && !is_exact_cheaper(); has_scanned = true) {
      const ListYield yield = scanner_.scan_next();
      scanned_ += yield.entries;
      if (owed_) {
        owed_--;
      } else {
        scan_rule_.observe(yield);
        if (is_quicker_to_finish()) finish_with_occupied_lists();
      }
    }
    if (scanner_.has_last_lists()) scan_rule_.judge({}, scanner_.kth());
    return has_scanned;
  }

  bool wants_next_list() {
    const std::span<const RankedList> next = scanner_.next();
    if (next.empty()) return false;
    if (owed_ || scanner_.passed() < effort_.least_lists) return true;
    if (scanner_.bound() == kInfinity || !scan_rule_.is_due()) return true;
    const float kth = scanner_.kth(), radius = model_.radius(next[0].list);
    if (scan_rule_.wants_more(next, kth, rerank_rule_.unseen_variance(kth, radius))) return true;
    owed_ = scanner_.queue_tight_lists(scan_rule_.tight_list_edge(kth));
    return owed_ > 0;
  }

  // A long scan under a filter, as when it selects only rows that are far from the query, may give
  // way to one of the two searches below, which miss no row. Effort set by hand is spent as asked.
  bool may_give_way() const {
    const bool is_by_hand = effort_.rerank || effort_.scan_tolerance == kInfinity;
    return !is_by_hand && totals_.selected < totals_.rows && !rerank_rule_.reranked();
  }

  // Whether the scan has cost twice as much as scoring every selected row would.
  bool is_exact_cheaper() const {
    return may_give_way() && scanned_ * model_.record_bytes() > 2 * totals_.vector_bytes;
  }

  // Whether the scan has wasted, on lists with no selected row, half of what all the others cost.
  bool is_quicker_to_finish() {
    const size_t cost = kEntriesPerSelected * totals_.selected + kEntriesPerList * model_.lists();
    if (scanned_ < cost || !may_give_way()) return false;
    if (!occupied_) occupied_.emplace(model_, selections_, probe_.selections);
    const float entries = totals_.rows * model_.entries_per_row();
    return 2 * scanned_ * (1 - occupied_->entries / entries) >= occupied_->entries;
  }

  void finish_with_occupied_lists() {
    scan_rule_.judge(scanner_.next(), scanner_.kth());
    scanner_.queue_last_lists(std::move(occupied_->flags));
    owed_ = scanner_.next().size();
  }

  void score_all(const float* query) {
    for (const uint32_t number : probe_.selections) {
      work_.scored_exactly +=
          score_exactly(selections_[number], number, model_.metric(), query, {&nearest_, 1});
    }
  }

  // Keeps the candidates sorted, and no more of them than a fixed count to rerank, but for ties.
  void collect(RerankWindow window, float slack) {
    std::vector<Candidate>& candidates = s_.candidates;
    scanner_.collect(window, slack, candidates);
    sort_by(std::span(candidates), &Candidate::estimate);
    if (effort_.rerank > 0 && effort_.rerank < candidates.size()) {
      const float last = candidates[*effort_.rerank - 1].estimate;
      std::erase_if(candidates, [&](const Candidate& c) { return c.estimate > last; });
    }
  }

  void offer_estimates() {
    const bool finely = effort_.rerank_tolerance < kInfinity;
    const float margin = finely * kRoundingDeviations * lookup_.rounding;
    auto offer_up_to = [&](float edge) {
      float worst = -kInfinity;
      scanner_.collect({edge + margin}, 0, s_.candidates);
      for (const Candidate& candidate : s_.candidates) {
        const float estimate = finely ? estimate_finely(candidate) : candidate.estimate;
        nearest_.offer({model_.distance_of(estimate, lookup_), candidate.row});
        worst = std::max(worst, estimate);
      }
      s_.candidates.clear();
      return worst;
    };
    const float worst = offer_up_to(scanner_.bound());
    // A row that came in by its second entry may rank behind others whose first is past the bound.
    if (finely && model_.entries_per_row() > 1) offer_up_to(worst);
  }

  // Of the row's first entry, so that it does not depend on which lists were scanned.
  float estimate_finely(const Candidate& candidate) {
    const DenseField& dense = field(candidate.row.selection);
    const Codes& codes = *dense.codes;
    const bool is_first =
        codes.entries_per_row() == 1 && selections_[candidate.row.selection].codes == &codes;
    const size_t entry =
        is_first ? candidate.entry : codes.entry_of(dense.slot(candidate.row.position));
    s_.record.resize(model_.record_bytes());
    const size_t list = codes.copy_record(entry, s_.record.data());
    return model_.estimate_finely(list, s_.record.data(), lookup_);
  }

  // The k-th exact distance or, until k rows have been reranked, estimate.
  float kth() const {
    const bool has_k = rerank_rule_.reranked() >= nearest_.k();
    return has_k ? model_.estimate_of(nearest_.bound(), lookup_) : scanner_.bound();
  }

  RerankWindow window() const {
    if (effort_.rerank || scanner_.bound() == kInfinity) return {scanner_.bound()};
    RerankWindow window = rerank_rule_.window(kth(), scan_rule_.caution());
    // Nothing tells a row that ties with one of the k least estimates apart from it.
    window.floor = std::max(window.floor, scanner_.kth());
    return window;
  }

  // Reranks until no scanned row is left in the window, which moves with each row reranked.
  void rerank(const float* query) {
    while (true) {
      const RerankWindow now = window();
      collect(now, std::min(kCollectingSlack, 1 / std::sqrt(float(nearest_.k()))));
      s_.due.clear();
      std::erase_if(s_.candidates, [&](const Candidate& candidate) {
        if (!is_within(now, candidate)) return false;
        s_.due.push_back(candidate);
        return true;
      });
      if (s_.due.empty()) return;
      rerank_due(query, now);
      if (effort_.rerank) return;
    }
  }

  static bool is_within(RerankWindow window, const Candidate& candidate) {
    return !(candidate.estimate > window.edge(candidate.radius));
  }

  // Those that the window has left by their turn become candidates again.
  void rerank_due(const float* query, RerankWindow now) {
    const std::vector<Candidate>& due = s_.due;
    const size_t ahead = field(due[0].row.selection).rows_ahead();
    for (size_t i = 0; i < due.size(); i++) {
      const DenseField& dense = field(due[i].row.selection);
      dense.prefetch_vectors(&due[i].row.position, 1);
      selections_[due[i].row.selection].segment->ids->warm(due[i].row.position);
      if (i < ahead) prefetch(dense.address(due[i].row.position), dense.vector_bytes());
    }
    for (size_t i = 0; i < due.size(); i++) {
      if (!is_within(now, due[i])) {
        s_.candidates.push_back(due[i]);
        continue;
      }
      const bool is_worth_fetching = i + ahead < due.size() && is_within(now, due[i + ahead]);
      score(query, due[i], due[is_worth_fetching ? i + ahead : i].row);
      const size_t reranked = rerank_rule_.reranked();
      if (effort_.rerank || reranked < nearest_.k()) continue;
      now.kth = kth();
      if (reranked >= next_review_) now = window(), next_review_ = reranked + reranked / kReviews;
    }
  }

  void score(const float* query, const Candidate& candidate, RowAddress ahead) {
    const RowAddress row = candidate.row;
    const DenseField& dense = field(row.selection);
    const Distance distance = kernels().distance[size_t(model_.metric())][dense.halves];
    const float exact = distance(query, dense.vector(row.position), dense.dimension,
                                 field(ahead.selection).address(ahead.position));
    nearest_.offer({exact, row});
    rerank_rule_.observe(candidate.estimate, model_.estimate_of(exact, lookup_), candidate.radius);
  }

  const Probe& probe_;
  const Model& model_;
  const Effort& effort_;
  const std::vector<Selection>& selections_;
  Nearest& nearest_;
  Work& work_;
  Lookup& lookup_;
  Scratch& s_;
  Scanner& scanner_;
  const Totals totals_;
  ScanRule scan_rule_;
  RerankRule rerank_rule_;
  size_t scanned_ = 0;  // entries
  size_t owed_ = 0;     // lists to scan out of turn, which say nothing of the rest
  std::optional<OccupiedLists> occupied_;
  size_t next_review_ = 0;
};

}  // namespace

// Queries are prepared a few together, while the rotation is in cache.
void run_probe(const Probe& probe, const std::vector<Selection>& selections, const float* queries,
               std::span<Nearest> nearest, std::span<Work> work) {
  thread_local Scratch thread_scratch;
  Scratch& scratch = thread_scratch;
  const Model& model = *probe.model;
  const size_t together = std::max<size_t>(1, kLookupBytes / model.lookup_bytes());
  for (size_t first = 0; first < nearest.size(); first += together) {
    const size_t count = std::min(together, nearest.size() - first);
    if (scratch.lookups.size() < count) scratch.lookups.resize(count);
    for (size_t q = first; q < first + count; q++) {
      scratch.lookups[q - first].tables = &scratch.tables;
      model.prepare(queries + q * model.dimension(), scratch.lookups[q - first]);
    }
    for (size_t q = first; q < first + count; q++) {
      Prober(probe, selections, nearest[q], work[q], scratch.lookups[q - first], scratch)
          .run(queries + q * model.dimension());
    }
  }
  if (scratch.scanner.bytes() > kKeptBytes || scratch.lookups.size() > together) scratch = {};
}

}  // namespace nearkin
