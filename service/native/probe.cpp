#include "probe.h"

#include <cmath>

#include "kernels/dispatch.h"

namespace nearkin {
namespace {

constexpr float kInfinity = __builtin_inff();

// The weight of log(lists' worth of rows scanned) in the rule that stops a probe. With none, hard
// queries take far more than their share; with much more, filters and odd queries are cut short.
constexpr float kFatigue = 0.15f;

// Inner products have no ratio; their gap, in lists' radii, is brought to the same scale.
constexpr float kDotGapWeight = 3.75f;

// How far ahead of the scan to prefetch. Codes that come from main memory need a longer start,
// which only crowds the tables out of the first cache where they do not.
size_t blocks_ahead(const Probe& probe) {
  constexpr size_t kCachedBytes = 16 << 20, kStartBytes = 7000;
  const size_t record_bytes = 4 + probe.model->code_bytes();
  if (probe.rows_per_list * probe.model->lists() * record_bytes < kCachedBytes) return 1;
  return std::max<size_t>(1, kStartBytes / (kBlockRows * record_bytes));
}

// Hands out lists nearest first. Most queries want a few, so nothing is sorted: a tournament keeps
// the least key of every 64.
class ListQueue {
 public:
  struct Entry {
    uint32_t list;
    float key;  // infinite once the lists have run out
  };

  void reset(Buffer<float>& keys) {
    keys_ = keys.data();
    const size_t groups = keys.size() / 64;
    winners_.resize(groups);
    least_keys_.assign(round_up(groups, 16), kInfinity);
    for (size_t group = 0; group < groups; group++) replay(group);
  }

  Entry pop() {
    const size_t group = kernels().least(least_keys_.data(), least_keys_.size());
    const Entry entry{winners_[group], least_keys_[group]};
    keys_[entry.list] = kInfinity;
    replay(group);
    return entry;
  }

 private:
  void replay(size_t group) {
    winners_[group] = 64 * group + kernels().least(keys_ + 64 * group, 64);
    least_keys_[group] = keys_[winners_[group]];
  }

  float* keys_;
  std::vector<uint32_t> winners_;
  Buffer<float> least_keys_;
};

// The n-th smallest value seen, or infinity before there are n.
class NthSmallest {
 public:
  void reset(size_t n) { n_ = n, heap_.clear(), value_ = kInfinity; }
  float value() const { return value_; }

  void offer(float value) {
    if (value >= value_) return;
    if (heap_.size() < n_) {
      heap_.push_back(value);
      if (heap_.size() < n_) return;
      std::make_heap(heap_.begin(), heap_.end());
    } else {
      size_t hole = 0;
      for (size_t child = 1; child < n_; hole = child, child = 2 * hole + 1) {
        child += child + 1 < n_ && heap_[child + 1] > heap_[child];
        if (heap_[child] <= value) break;
        heap_[hole] = heap_[child];
      }
      heap_[hole] = value;
    }
    value_ = heap_[0];
  }

 private:
  size_t n_;
  std::vector<float> heap_;
  float value_;
};

struct Block {
  const uint8_t* bytes;
  uint64_t selected;
  Place first;
  uint32_t rows;
};

struct Candidate {
  float estimate, radius;
  Place place;
};

// Kept per thread, so that a query allocates nothing.
struct Scratch {
  Lookup lookup;
  ListQueue queue;
  NthSmallest kth, last_reranked;
  std::vector<Block> blocks, next_blocks;
  std::vector<Candidate> candidates;
  std::vector<uint8_t> record;
};

class Prober {
 public:
  Prober(const Probe& probe, const std::vector<Selection>& selections, Nearest& nearest, Work& work,
         Scratch& scratch)
      : probe_(probe),
        model_(*probe.model),
        effort_(probe.effort),
        selections_(selections),
        nearest_(nearest),
        work_(work),
        s_(scratch),
        by_doubt_(effort_.rerank < 0),
        by_count_(effort_.rerank > int64_t(nearest.k())),
        blocks_ahead_(blocks_ahead(probe)) {}

  void run(const float* query) {
    model_.prepare(query, s_.lookup);
    s_.queue.reset(s_.lookup.keys);
    s_.kth.reset(nearest_.k());
    if (by_count_) s_.last_reranked.reset(effort_.rerank);
    s_.candidates.clear();
    visit_lists();
    shorten_candidates();
    effort_.rerank == 0 ? offer_estimates() : rerank(query);
  }

 private:
  // Stays one list ahead of the scan, so that the last block of a list can prefetch the next.
  void visit_lists() {
    ListQueue::Entry next = find_next_list();
    while (next.key < kInfinity && worth_visiting(next.key)) {
      const uint32_t list = next.list;
      std::swap(s_.blocks, s_.next_blocks);
      visited_ = popped_;
      next = find_next_list();
      scan_list(list);
    }
    work_.lists += visited_;
  }

  // The nearest list left that has a selected row; its blocks go to next_blocks.
  ListQueue::Entry find_next_list() {
    s_.next_blocks.clear();
    while (popped_ < model_.lists()) {
      const ListQueue::Entry entry = s_.queue.pop();
      popped_++;
      for (const uint32_t number : probe_.selections) {
        selections_[number].part->codes->prefetch_start(entry.list);
      }
      for (const uint32_t number : probe_.selections) {
        const Selection& selection = selections_[number];
        const Codes& codes = *selection.part->codes;
        const size_t start = codes.start(entry.list), end = codes.start(entry.list + 1);
        for (size_t first = start; first < end; first += kBlockRows) {
          const uint32_t rows = std::min(kBlockRows, end - first);
          if (const uint64_t selected = selection.bits(first, rows)) {
            s_.next_blocks.push_back(
                {codes.read(first, rows), selected, {number, uint32_t(first)}, rows});
          }
        }
      }
      if (!s_.next_blocks.empty()) return entry;
    }
    return {0, kInfinity};
  }

  bool worth_visiting(float key) const {
    const float kth = s_.kth.value();
    if (popped_ <= effort_.least_lists || kth == kInfinity || effort_.reach == kInfinity)
      return true;
    if (by_count_ && s_.last_reranked.value() == kInfinity) return true;
    const float spent = std::log(selected_ / probe_.rows_per_list);
    if (model_.metric() == Metric::kDot) {
      return kDotGapWeight * (key - kth) / model_.typical_radius() + kFatigue * spent <
             effort_.reach;
    }
    return key < std::max(kth, s_.lookup.rounding) * std::exp(effort_.reach - kFatigue * spent);
  }

  // The estimate up to which a row of a list may be as near as `kth`. A code's error is at right
  // angles to its residual, so what it adds to an estimate grows with the row's distance.
  float benefit_of_doubt(float kth, float radius) const {
    const float spread = model_.noise() * radius, rounding = s_.lookup.rounding;
    const float lever = model_.metric() == Metric::kDot ? 1 : 4 * std::max(kth, 0.f);
    return kth + effort_.doubt * std::sqrt(lever * spread * spread + rounding * rounding);
  }

  float bound(float radius) const {
    const float kth = s_.kth.value();
    if (by_count_) return s_.last_reranked.value();
    if (effort_.rerank == 0) return kth + effort_.doubt * s_.lookup.rounding;
    return by_doubt_ && kth < kInfinity ? benefit_of_doubt(kth, radius) : kth;
  }

  // Counts on into the next list.
  const Block& block_at(size_t number) const {
    if (number < s_.blocks.size()) return s_.blocks[number];
    if (s_.next_blocks.empty()) return s_.blocks.back();
    return s_.next_blocks[std::min(number - s_.blocks.size(), s_.next_blocks.size() - 1)];
  }

  void scan_list(uint32_t list) {
    model_.open(list, s_.lookup);
    const Lookup& lookup = s_.lookup;
    const float radius = model_.radius(list);
    const ScanBlock scan_block =
        model_.has_nibbles() ? kernels().scan_nibbles : kernels().scan_bytes;
    Scan scan{lookup.tables.bytes.data(), model_.code_bytes(), lookup.step, lookup.bias,
              lookup.bases[list],         bound(radius)};
    for (const Block& block : s_.blocks) {
      const uint8_t* ahead = block_at(&block - s_.blocks.data() + blocks_ahead_).bytes;
      alignas(64) float estimates[kBlockRows];
      uint64_t passed =
          scan_block(scan, block.bytes, block.rows, ahead, estimates) & block.selected;
      work_.scanned += block.rows;
      selected_ += std::popcount(block.selected);
      if (!passed) continue;
      for (; passed; passed &= passed - 1) {
        const uint32_t row = std::countr_zero(passed);
        keep({estimates[row], radius, {block.first.selection, block.first.position + row}});
      }
      scan.bound = bound(radius);
    }
  }

  void keep(const Candidate& candidate) {
    if (nearest_.leaves_out(candidate.place)) return;
    s_.candidates.push_back(candidate);
    s_.kth.offer(candidate.estimate);
    if (by_count_) s_.last_reranked.offer(candidate.estimate);
  }

  void shorten_candidates() {
    std::erase_if(s_.candidates, [&](const Candidate& c) { return c.estimate > bound(c.radius); });
    std::sort(s_.candidates.begin(), s_.candidates.end(),
              [](const Candidate& a, const Candidate& b) { return a.estimate < b.estimate; });
  }

  const Part& part_of(const Candidate& candidate) const {
    return *selections_[candidate.place.selection].part;
  }

  void offer_estimates() {
    s_.record.resize(4 + model_.code_bytes());
    for (const Candidate& candidate : s_.candidates) {
      float estimate = candidate.estimate;
      if (effort_.doubt > 0) {
        uint8_t* record = s_.record.data();
        const size_t list = part_of(candidate).codes->copy_record(candidate.place.position, record);
        estimate = model_.estimate_finely(list, record, s_.lookup);
      }
      nearest_.offer({model_.distance_of(estimate, s_.lookup), candidate.place});
    }
  }

  // Rows much nearer than their codes can show, such as near-duplicates of the query, all get
  // estimates that are too high. The rows reranked so far tell by how much.
  void rerank(const float* query) {
    constexpr size_t kAhead = 2;
    const std::vector<Candidate>& candidates = s_.candidates;
    float excess = 0, reranked = 0;
    auto may_matter = [&](const Candidate& c) {
      if (!by_doubt_ || nearest_.bound() == kInfinity || !reranked) return true;
      const float kth = model_.estimate_of(nearest_.bound(), s_.lookup);
      return !(c.estimate > benefit_of_doubt(kth + std::max(excess / reranked, 0.f), c.radius));
    };
    for (size_t i = 0, fetched = 0; i < candidates.size(); i++) {
      for (; fetched < std::min(i + 1 + kAhead, candidates.size()); fetched++) {
        const Candidate& soon = candidates[fetched];
        if (may_matter(soon)) part_of(soon).prefetch_vector(soon.place.position);
      }
      const Candidate& candidate = candidates[i];
      if (!may_matter(candidate)) continue;
      const Part& part = part_of(candidate);
      const Distance distance = kernels().distance[size_t(model_.metric())][part.halves];
      const float exact = distance(query, part.vector(candidate.place.position), part.dimension);
      nearest_.offer({exact, candidate.place});
      excess += candidate.estimate - model_.estimate_of(exact, s_.lookup), reranked++;
      work_.reranked++;
    }
  }

  const Probe& probe_;
  const Model& model_;
  const Effort& effort_;
  const std::vector<Selection>& selections_;
  Nearest& nearest_;
  Work& work_;
  Scratch& s_;
  const bool by_doubt_, by_count_;
  const size_t blocks_ahead_;
  size_t popped_ = 0, visited_ = 0, selected_ = 0;
};

}  // namespace

void run_probe(const Probe& probe, const std::vector<Selection>& selections, const float* query,
               Nearest& nearest, Work& work) {
  thread_local Scratch scratch;
  Prober(probe, selections, nearest, work, scratch).run(query);
}

}  // namespace nearkin
