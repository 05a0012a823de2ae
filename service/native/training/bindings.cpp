// The part of nearkin._native that has the loops of training.
#include "bindings.h"

#include "training/beam.h"
#include "training/hartigan.h"
#include "training/kmeans.h"

namespace nearkin {
namespace {

void bind_kmeans(nb::module_& m) {
  nb::class_<Assigner>(m, "Assigner")
      .def("__init__",
           [](Assigner* self, Array<float, 2> centres, Bounds bounds) {
             require_rising(bounds, centres.shape(1));
             require(centres.shape(0) > 0, "there must be a centre");
             new (self) Assigner(centres.data(), centres.shape(0), std::move(bounds));
           })
      .def("assign", [](const Assigner& self, Array<float, 2> rows) {
        require(rows.shape(1) == self.columns(), "rows and centres differ in width");
        return to_numpy(without_gil([&] { return self.assign(rows.data(), rows.shape(0)); }),
                        {rows.shape(0), self.slices()});
      });

  m.def("sum_by_centre", [](Array<float, 2> rows, Array<uint32_t, 2> assigned, const Bounds& bounds,
                            size_t centres) {
    require_rising(bounds, rows.shape(1));
    require(assigned.shape(0) == rows.shape(0) && assigned.shape(1) + 1 == bounds.size(),
            "each row needs a centre per slice");
    auto sum = [&] {
      return sum_by_centre(rows.data(), assigned.data(), rows.shape(0), bounds, centres);
    };
    return to_numpy(without_gil(sum), {centres, rows.shape(1)});
  });

  m.def("reconstruct",
        [](Array<float, 2> centres, Array<uint32_t, 2> assigned, const Bounds& bounds) {
          require_rising(bounds, centres.shape(1));
          require(assigned.shape(1) + 1 == bounds.size(), "each row needs a centre per slice");
          auto gather = [&] {
            return reconstruct(centres.data(), centres.shape(0), assigned.data(), assigned.shape(0),
                               bounds);
          };
          return to_numpy(without_gil(gather), {assigned.shape(0), centres.shape(1)});
        });
}

void bind_hartigan(nb::module_& m) {
  nb::class_<Hartigan>(m, "Hartigan")
      .def(
          "__init__",
          [](Hartigan* self, Array<float, 2> rows, Positions owners, size_t clusters) {
            require(owners.size() == rows.shape(0), "each row needs a cluster");
            std::vector<uint32_t> own(owners.data(), owners.data() + owners.size());
            without_gil([&] { new (self) Hartigan(rows.data(), rows.shape(1), own, clusters); });
          },
          "rows"_a.noconvert(), "owners"_a, "clusters"_a, nb::keep_alive<1, 2>())
      .def("propose",
           [](const Hartigan& self, size_t first, Array<uint32_t, 2> candidates) {
             require(candidates.shape(1) > 0, "each row needs a candidate");
             const std::span all(candidates.data(), candidates.size());
             return to_numpy(
                 without_gil([&] { return self.propose(first, all, candidates.shape(1)); }));
           })
      .def("move", [](Hartigan& self,
                      Positions proposed) { without_gil([&] { self.move(span_of(proposed)); }); })
      .def("owners", [](const Hartigan& self) { return to_numpy(self.owners()); });
}

void bind_beam(nb::module_& m) {
  m.def("beam_search", [](Array<float, 3> own, Array<float, 2> pairs, size_t width) {
    const size_t rows = own.shape(0), codebooks = own.shape(1), codewords = own.shape(2);
    require(width > 0 && codebooks * codewords > 0 && pairs.shape(0) == codebooks * codewords &&
                pairs.shape(1) == codebooks * codewords,
            "each pair of codewords needs a cost");
    auto search = [&] {
      return beam_search(own.data(), rows, pairs.data(), codebooks, codewords, width);
    };
    return to_numpy(without_gil(search), {rows, codebooks});
  });
}

}  // namespace

void bind_training(nb::module_& m) {
  bind_kmeans(m);
  bind_hartigan(m);
  bind_beam(m);
}

}  // namespace nearkin
