#include "search/plan.h"

#include <cmath>
#include <numeric>

#include "search/exact.h"
#include "sums.h"

namespace nearkin {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace

Plan::Plan(Metric metric, size_t dimension, size_t k, std::vector<Selection> selections,
           std::vector<Probe> probes)
    : metric_(metric),
      dimension_(dimension),
      k_(k),
      selections_(std::move(selections)),
      probes_(std::move(probes)),
      exact_(selections_.size()) {
  require(k > 0, "k must be positive");
  for (const Selection& selection : selections_) {
    require(selection.segment->dense.dimension == dimension, "a segment has another dimension");
  }
  std::iota(exact_.begin(), exact_.end(), 0);
  for (const Probe& probe : probes_) {
    require(probe.model->metric() == metric && probe.model->dimension() == dimension,
            "a model is for another index");
    for (const uint32_t number : probe.selections) {
      const Selection& selection = selections_.at(number);
      const auto& segment = selection.segment;
      require(segment->dense.model == probe.model, "a segment was encoded by another model");
      require(segment->dense.vectors || probe.effort.rerank == 0, "reranking needs vectors");
      std::erase(exact_, number);
    }
  }
  for (const uint32_t number : exact_) {
    Selection& selection = selections_[number];
    require(selection.segment->dense.vectors || !selection.count, "exact search needs vectors");
    selection.list_if_few();
  }
  std::erase_if(exact_, [&](uint32_t number) { return !selections_[number].count; });
}

Plan Plan::narrowed(const Selected& selected) const {
  require(selected.segments.size() == selections_.size(), "the rows are of other segments");
  std::vector<Selection> selections;
  selections.reserve(selections_.size());
  for (const SelectedRows& rows : selected.segments) {
    selections.emplace_back(selections_[selections.size()].segment, rows);
  }
  std::vector<Probe> probes = probes_;
  for (Probe& probe : probes) {
    std::erase_if(probe.selections, [&](uint32_t number) { return !selections[number].count; });
  }
  std::erase_if(probes, [](const Probe& probe) { return probe.selections.empty(); });
  return {metric_, dimension_, k_, std::move(selections), std::move(probes)};
}

std::vector<Answer> Plan::search(const float* queries, size_t count,
                                 std::span<const RowAddress> left_out) const {
  Buffer<float> units;
  if (metric_ == Metric::kCosine) {
    units.assign(queries, queries + count * dimension_);
    for (float* q = units.data(); q < units.data() + units.size(); q += dimension_) {
      const float inverse = inverse_length(dot(q, q, dimension_));
      for (size_t i = 0, end = dimension_; i < end; i++) q[i] *= inverse;
    }
    queries = units.data();
  }

  std::vector<Nearest> nearest;
  nearest.reserve(count);
  const size_t each = count ? left_out.size() / count : 0;
  for (size_t q = 0; q < count; q++) {
    nearest.emplace_back(selections_, k_, left_out.subspan(q * each, each));
  }
  Work shared;
  for (const uint32_t number : exact_) {
    shared.scored_exactly += score_exactly(selections_[number], number, metric_, queries, nearest);
  }
  std::vector<Work> work(count, shared);
  for (const Probe& probe : probes_) run_probe(probe, selections_, queries, nearest, work);
  std::vector<Answer> answers(count);
  for (size_t q = 0; q < count; q++) answers[q] = {std::move(nearest[q]).sorted(), work[q]};
  return answers;
}

}  // namespace nearkin
