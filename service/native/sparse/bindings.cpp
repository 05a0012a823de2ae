// The part of nearkin._native that builds and searches sparse fields, and fuses rankings.
#include "bindings.h"

#include <nanobind/stl/pair.h>

#include "search/fusion.h"
#include "sparse/invert.h"
#include "sparse/plan.h"

namespace nearkin {

void bind_sparse(nb::module_& m) {
  m.def(
      "invert",
      [](Positions terms, size_t distinct, Array<uint32_t, 2> sizes,
         std::optional<Array<float, 1>> values) {
        const TermsByRow given{span_of(terms),
                               distinct,
                               {sizes.data(), sizes.size()},
                               sizes.shape(1),
                               values ? values->data() : nullptr,
                               !values};
        require(!values || values->size() == terms.size(), "each term needs a value");
        Inverted field = without_gil([&] { return invert(given); });
        nb::dict arrays;
        arrays["starts"] = to_numpy(std::move(field.starts));
        arrays["rows"] = to_numpy(std::move(field.rows));
        arrays["values"] = to_numpy(std::move(field.values));
        arrays["parts"] = to_numpy(std::move(field.parts));
        arrays["last_rows"] = to_numpy(std::move(field.last_rows));
        arrays["peaks"] = to_numpy(std::move(field.peaks));
        arrays["lengths"] = to_numpy(std::move(field.lengths));
        return nb::make_tuple(arrays, field.mean_length);
      },
      "terms"_a, "distinct"_a, "sizes"_a, "values"_a.none());

  nb::class_<SparseField>(m, "SparseField")
      .def(nb::init<RegionPtr, RegionPtr, RegionPtr, RegionPtr, RegionPtr, RegionPtr, RegionPtr,
                    bool, float, bool>(),
           "terms"_a, "starts"_a, "rows"_a, "values"_a, "last_rows"_a, "peaks"_a, "lengths"_a,
           "has_bytes"_a, "mean_length"_a, "has_negatives"_a)
      .def("find", [](const SparseField& self, uint64_t term, uint32_t first, uint32_t end) {
        const PostingRange found = self.find(term, first, end);
        return std::pair(found.first, found.end);
      });

  nb::class_<Corpus>(m, "Corpus")
      .def(nb::init<std::shared_ptr<const SparseField>, RegionPtr, uint32_t, uint32_t>(), "field"_a,
           "live"_a.none(), "first"_a, "end"_a);

  nb::class_<SparsePlan>(m, "SparsePlan")
      .def(nb::init<std::vector<std::shared_ptr<const SegmentView>>,
                    std::vector<std::shared_ptr<const Corpus>>, bool>(),
           "segments"_a, "corpora"_a.none(), "by_rarity"_a)
      .def("search",
           [](const SparsePlan& self, const Selected& selected, const std::vector<uint64_t>& terms,
              const std::vector<float>& weights, size_t k, size_t most_postings) -> nb::object {
             const auto found = without_gil(
                 [&] { return self.search(selected, terms, weights, k, most_postings); });
             if (!found) return nb::none();
             nb::list addresses, distances;
             for (const auto& [distance, row] : found->hits) {
               addresses.append(std::bit_cast<int64_t>(row));
               distances.append(distance);
             }
             return nb::make_tuple(addresses, distances, found->work.scanned);
           });

  nb::class_<FusedPart>(m, "FusedPart")
      .def(nb::init<Ranking, std::optional<Ranking>, float, bool>(), "head"_a, "rows"_a.none(),
           "weight"_a, "ends_at_zero"_a);
  m.def("fuse", [](const std::vector<FusedPart>& parts, const std::vector<const Texts*>& ids,
                   size_t k) { return fuse(parts, ids, k); });
}

}  // namespace nearkin
