// The part of nearkin._native that searches dense vectors.
#include "bindings.h"

#include "search/diversity.h"
#include "search/plan.h"

namespace nearkin {
namespace {

// The answers to a batch of queries, with the plan that keeps their segments alive.
struct Answers {
  nb::object plan;
  std::vector<Answer> answers;

  // [query][k], with `missing` past a query's last hit.
  template <class T, class Pick>
  auto table(T missing, Pick pick) const {
    const size_t k = nb::cast<const Plan&>(plan).k();
    std::vector<T> values(answers.size() * k, missing);
    for (size_t q = 0; q < answers.size(); q++) {
      std::transform(answers[q].hits.begin(), answers[q].hits.end(), &values[q * k], pick);
    }
    return to_numpy(std::move(values), {answers.size(), k});
  }

  template <class Convert>
  nb::list texts(size_t query, std::shared_ptr<const Texts> SegmentView::* column,
                 Convert convert) const {
    const Plan& searched = nb::cast<const Plan&>(plan);
    const std::vector<Hit>& hits = answers.at(query).hits;
    auto column_of = [&](const Hit& hit) { return (searched.segment_of(hit.row).*column).get(); };
    for (const Hit& hit : hits) column_of(hit)->prefetch_offsets(hit.row.position);
    for (const Hit& hit : hits) column_of(hit)->prefetch_bytes(hit.row.position);
    nb::list found;
    for (const Hit& hit : hits) found.append(convert((*column_of(hit))[hit.row.position]));
    return found;
  }
};

void bind_segments(nb::module_& m) {
  m.attr("MASK_SLACK_BYTES") = Mask::kSlackBytes;
  nb::class_<Excerpt>(m, "Excerpt")
      .def("__init__",
           [](Excerpt* self, uint32_t first, uint32_t end, std::shared_ptr<const Codes> codes) {
             new (self) Excerpt{{first, end}, codes};
           });

  nb::class_<DenseField>(m, "DenseField")
      .def(nb::init<RegionPtr, bool, size_t, std::shared_ptr<const Model>,
                    std::shared_ptr<const Codes>, std::vector<Excerpt>, RegionPtr>(),
           "vectors"_a.none(), "halves"_a, "dimension"_a, "model"_a.none(), "codes"_a.none(),
           "excerpts"_a = std::vector<Excerpt>(), "slots"_a = nb::none());

  nb::class_<SegmentView>(m, "SegmentView")
      .def("__init__", [](SegmentView* self, std::shared_ptr<const Texts> ids,
                          std::shared_ptr<const Texts> metadata, const DenseField& dense) {
        const auto& model = dense.model;
        const auto& codes = dense.codes;
        auto fits = [&](const Codes& some, size_t rows) {
          return model && (dense.slots || some.size() == rows * model->entries_per_row()) &&
                 some.lists() == model->lists() && some.record_bytes() == 4 + model->code_bytes();
        };
        auto is_misfit = [&](const Excerpt& one) { return !fits(*one.codes, one.rows.size()); };
        if (!model != !codes || std::ranges::any_of(dense.excerpts, is_misfit) ||
            (model && (codes->entries_per_row() != model->entries_per_row() ||
                       !fits(*codes, ids->size())))) {
          throw Damaged("the codes do not fit their rows or their model");
        }
        new (self) SegmentView{ids, metadata, dense};
      });
}

void bind_plans(nb::module_& m) {
  nb::class_<Selection>(m, "Selection")
      .def(
          "__init__",
          [](Selection* self, std::shared_ptr<const SegmentView> segment, RegionPtr rows,
             size_t count) { new (self) Selection(segment, {segment->rows(), rows, count}); },
          "segment"_a, "rows"_a.none(), "count"_a);
  nb::class_<Difficulty>(m, "Difficulty").def(nb::init<float, float>());
  nb::class_<Effort>(m, "Effort")
      .def(nb::init<float, float, float, float, Difficulty, Difficulty, float, float, size_t,
                    std::optional<size_t>>(),
           "scan_tolerance"_a, "rerank_tolerance"_a, "caution"_a, "least_caution"_a, "usual"_a,
           "spread"_a, "usual_rows"_a, "growth"_a, "least_lists"_a, "rerank"_a.none());
  nb::class_<Probe>(m, "Probe").def(nb::init<std::shared_ptr<const Model>, Bounds, Effort>());

  nb::class_<Plan>(m, "Plan")
      .def(nb::init<Metric, size_t, size_t, std::vector<Selection>, std::vector<Probe>>())
      .def("narrowed", &Plan::narrowed, nb::call_guard<nb::gil_scoped_release>())
      .def(
          "search",
          [](nb::pointer_and_handle<Plan> self, Array<float, 2> queries,
             std::optional<Array<int64_t, 2>> left_out) {
            const size_t count = queries.shape(0);
            require(queries.shape(1) == self.p->dimension(), "a query has another dimension");
            require(!left_out || left_out->shape(0) == count, "each query needs its own rows");
            std::vector<RowAddress> rows(left_out ? left_out->size() : 0);
            for (size_t i = 0; i < rows.size(); i++) {
              rows[i] = std::bit_cast<RowAddress>(left_out->data()[i]);
            }
            auto search = [&] { return self.p->search(queries.data(), count, rows); };
            return Answers{nb::borrow(self.h), without_gil(search)};
          },
          "queries"_a, "left_out"_a = nb::none());

  nb::class_<Answers>(m, "Answers")
      .def("__len__", [](const Answers& self) { return self.answers.size(); })
      .def("addresses",
           [](const Answers& self) {
             auto address = [](const Hit& hit) { return std::bit_cast<int64_t>(hit.row); };
             return self.table<int64_t>(-1, address);
           })
      .def("addresses_of",
           [](const Answers& self, size_t query) {
             nb::list addresses;
             for (const Hit& hit : self.answers.at(query).hits) {
               addresses.append(std::bit_cast<int64_t>(hit.row));
             }
             return addresses;
           })
      .def("distances",
           [](const Answers& self, size_t query) {
             nb::list distances;
             for (const Hit& hit : self.answers.at(query).hits) distances.append(hit.distance);
             return distances;
           })
      .def("ids", [](const Answers& self,
                     size_t query) { return self.texts(query, &SegmentView::ids, str_of); })
      .def(
          "metadata",
          [](const Answers& self, size_t query, size_t most_bytes) -> nb::object {
            size_t total = 0;
            auto copy_while_it_fits = [&](std::string_view text) {
              return bytes_of((total += text.size()) <= most_bytes ? text : "");
            };
            const nb::list texts = self.texts(query, &SegmentView::metadata, copy_while_it_fits);
            return total <= most_bytes ? nb::object(texts) : nb::none();
          },
          "query"_a, "most_bytes"_a = SIZE_MAX)
      .def("work", [](const Answers& self) {
        std::vector<double> table;
        for (const auto& [hits, work] : self.answers) {
          table.insert(table.end(), {1. * work.lists, 1. * work.scanned, 1. * work.reranked,
                                     1. * work.scored_exactly, work.difficulty.distance,
                                     work.difficulty.crowding});
        }
        return to_numpy(std::move(table), {self.answers.size(), 6});
      });
}

// The strings at these addresses, each made by `convert`, until they have `enough_bytes`.
template <class Convert>
nb::list texts_at(const std::vector<const Texts*>& columns, const std::vector<int64_t>& addresses,
                  size_t enough_bytes, Convert convert) {
  auto column_of = [&](int64_t address) { return columns.at(address >> 32); };
  for (const int64_t at : addresses) column_of(at)->prefetch_offsets(uint32_t(at));
  for (const int64_t at : addresses) column_of(at)->prefetch_bytes(uint32_t(at));
  nb::list found;
  for (size_t i = 0, total = 0; i < addresses.size() && total < enough_bytes; i++) {
    const std::string_view text = (*column_of(addresses[i]))[uint32_t(addresses[i])];
    total += text.size();
    found.append(convert(text));
  }
  return found;
}

void bind_stages(nb::module_& m) {
  m.def("texts_at",
        [](const std::vector<const Texts*>& columns, const std::vector<int64_t>& addresses,
           size_t enough_bytes) { return texts_at(columns, addresses, enough_bytes, bytes_of); });
  m.def("ids_at", [](const std::vector<const Texts*>& ids, const std::vector<int64_t>& addresses) {
    return texts_at(ids, addresses, SIZE_MAX, str_of);
  });

  m.def("diversify", [](Metric metric, Array<float, 2> vectors, const std::vector<float>& distances,
                        size_t k, float diversity, bool is_squared) {
    require(vectors.shape(0) == distances.size(), "each candidate needs a distance");
    return without_gil([&] {
      return diversify(metric, vectors.data(), vectors.shape(1), distances, k, diversity,
                       is_squared);
    });
  });
}

}  // namespace

void bind_search(nb::module_& m) {
  bind_segments(m);
  bind_plans(m);
  bind_stages(m);
}

}  // namespace nearkin
