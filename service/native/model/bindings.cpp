// The part of nearkin._native that builds a model.
#include "bindings.h"

#include "model/model.h"

namespace nearkin {

void bind_model(nb::module_& m) {
  m.attr("LARGEST_MODEL_VALUE") = Model::kLargestValue;
  nb::enum_<Metric>(m, "Metric")
      .value("cosine", Metric::kCosine)
      .value("l2", Metric::kL2)
      .value("dot", Metric::kDot);

  nb::class_<Codebooks>(m, "Codebooks")
      .def(
          "__init__",
          [](Codebooks* self, Array<float, 2> values, Bounds bounds, size_t axes,
             std::optional<Array<float, 2>> rotation) {
            const size_t codewords = values.shape(0), columns = values.shape(1);
            require_rising(bounds, columns);
            require(
                axes > 0 && (codewords == 16 || codewords == 256) &&
                    (!rotation || (rotation->shape(0) == columns && rotation->shape(1) == axes)),
                "the codebooks' arrays do not fit each other");
            without_gil([&] {
              new (self) Codebooks(values.data(), codewords, bounds, axes,
                                   rotation ? rotation->data() : nullptr);
            });
          },
          "values"_a, "bounds"_a, "axes"_a, "rotation"_a.none());

  nb::class_<Groups>(m, "Groups")
      .def("__init__",
           [](Groups* self, Array<float, 2> centres, Bounds starts, Array<uint8_t, 2> records) {
             require_rising(starts, records.shape(0));
             new (self) Groups{{centres.data(), centres.data() + centres.size()},
                               std::move(starts),
                               {records.data(), records.data() + records.size()}};
           });

  nb::class_<Model>(m, "Model")
      .def(
          "__init__",
          [](Model* self, Metric metric, Array<float, 1> mean, float scale, Array<float, 2> axes,
             Array<float, 2> centroids, size_t side, Array<float, 1> radii,
             std::vector<std::shared_ptr<const Codebooks>> codebook_sets, Positions set_of_list,
             float noise, float shift, float gain, size_t entries_per_row,
             std::optional<Groups> groups) {
            const size_t dimension = mean.size(), lists = radii.size(), coded = axes.shape(0);
            const std::span<const uint32_t> numbers = span_of(set_of_list);
            auto is_like_first = [&](const std::shared_ptr<const Codebooks>& codebooks) {
              return codebooks && codebooks->axes() == coded &&
                     codebooks->slices() == codebook_sets[0]->slices() &&
                     codebooks->has_nibbles() == codebook_sets[0]->has_nibbles();
            };
            require(lists > 0 && (!side || (side > 1 && lists == side * side)) &&
                        centroids.shape(0) == (side ? 2 * side : lists) &&
                        centroids.shape(1) == coded && axes.shape(1) == dimension &&
                        numbers.size() == lists &&
                        std::ranges::max(numbers) < codebook_sets.size() &&
                        std::ranges::all_of(codebook_sets, is_like_first),
                    "the model's arrays do not fit each other");
            require(
                !groups || (!side && codebook_sets.size() == 1 && groups->starts.back() == lists &&
                            groups->centres.size() == (groups->starts.size() - 1) * coded &&
                            groups->records.size() == lists * (4 + codebook_sets[0]->code_bytes())),
                "the model's groups do not fit it");
            const ModelArrays arrays{metric,
                                     dimension,
                                     coded,
                                     lists,
                                     mean.data(),
                                     scale,
                                     axes.data(),
                                     centroids.data(),
                                     side,
                                     radii.data(),
                                     codebook_sets,
                                     {numbers.begin(), numbers.end()},
                                     noise,
                                     shift,
                                     gain,
                                     entries_per_row,
                                     groups ? &*groups : nullptr};
            without_gil([&] { new (self) Model(arrays); });
          },
          "metric"_a, "mean"_a, "scale"_a, "axes"_a, "centroids"_a, "side"_a, "radii"_a,
          "codebook_sets"_a, "set_of_list"_a, "noise"_a, "shift"_a, "gain"_a, "entries_per_row"_a,
          "groups"_a.none());
}

}  // namespace nearkin
