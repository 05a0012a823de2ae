// The module nearkin._native; its types are in _native.pyi. Shapes are checked here, and the GIL is
// released around every loop over rows.
#include "bindings.h"

#include <sys/mman.h>

#include "kernels/dispatch.h"
#include "search/diversity.h"
#include "search/plan.h"
#include "training/beam.h"
#include "training/kmeans.h"

using namespace nearkin;

namespace {

using Bounds = std::vector<uint32_t>;

void require_rising(const Bounds& bounds, size_t end) {
  require(bounds.size() > 1 && bounds[0] == 0 && bounds.back() == end &&
              std::is_sorted(bounds.begin(), bounds.end()),
          "bounds must rise from 0 to the size of what they divide");
}

// Calls visit(position) on each, having had the disk start on some hundreds at a time.
template <class Request, class Visit>
void for_each_requested(const Positions& positions, Request request, Visit visit) {
  constexpr size_t kAtOnce = 256;
  for (size_t first = 0; first < positions.size(); first += kAtOnce) {
    const auto some =
        span_of(positions).subspan(first, std::min(kAtOnce, positions.size() - first));
    request(some);
    std::ranges::for_each(some, visit);
  }
}

// A `with` block that ends early, with no error, at the first read that would wait for the disk.
struct InMemoryOnly {
  bool was_allowed = true;
};

void bind_files(nb::module_& m) {
  run_waiting = [](const std::function<void()>& wait) {
    PyGILState_Check() ? without_gil(wait) : wait();
  };
  static const nb::exception<WouldWait> would_wait(m, "WouldWait", PyExc_BaseException);
  nb::class_<InMemoryOnly>(m, "InMemoryOnly")
      .def(nb::init<>())
      .def("__enter__", [](InMemoryOnly& self) { self.was_allowed = allow_waiting(false); })
      .def(
          "__exit__",
          [](const InMemoryOnly& self, nb::handle type, nb::handle, nb::handle) {
            allow_waiting(self.was_allowed);
            return type.is(would_wait);
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none());
  m.def("forget_residency", Pages::forget_residency);

  m.def("map_file", [](int descriptor, size_t size) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) {
      PyErr_SetFromErrno(PyExc_OSError);
      throw nb::python_error();
    }
    using Map = std::span<uint8_t>;
    nb::capsule owner(new Map(static_cast<uint8_t*>(start), size), [](void* held) noexcept {
      const std::unique_ptr<Map> map(static_cast<Map*>(held));
      munmap(map->data(), map->size());
    });
    return nb::ndarray<nb::numpy, const uint8_t>(start, {size}, owner);
  });

  nb::class_<Checksums>(m, "Checksums")
      .def("__init__", [](Checksums* self, Array<uint8_t, 1> stored, size_t block_bytes,
                          nb::callable verify, bool is_mapped) {
        if (block_bytes != Pages::kBytes && block_bytes != Pages::kGroupBytes) {
          throw Damaged("an array's blocks have an unknown size");
        }
        // It holds `stored`, to keep those bytes alive.
        auto check = [verify, stored](size_t first, size_t end) {
          nb::gil_scoped_acquire held;
          verify(first, end);
        };
        new (self) Checksums{{stored.data(), stored.size()}, block_bytes, check, is_mapped};
      });
}

void bind_storage(nb::module_& m) {
  nb::class_<Region>(m, "Region")
      .def(
          "__init__",
          [](Region* self, Array<uint8_t, 1> bytes, const Checksums* checksums) {
            require(
                !checksums || checksums->stored.size() / 8 * checksums->block_bytes >= bytes.size(),
                "each block needs a checksum");
            new (self)
                Region(bytes.data(), bytes.size(), std::make_shared<Array<uint8_t, 1>>(bytes),
                       checksums ? std::optional(*checksums) : std::nullopt);
          },
          "data"_a.noconvert(), "checksums"_a = nb::none())
      .def("verify", [](const Region& self, size_t start, size_t size) { self.read(start, size); })
      .def("take", [](const Region& self, Positions positions, size_t width) {
        auto gather = [&] {
          std::vector<uint8_t> rows;
          rows.reserve(positions.size() * width);
          auto request = [&](auto some) { self.request_rows(some, width); };
          for_each_requested(positions, request, [&](size_t position) {
            const uint8_t* row = self.read(position * width, width);
            rows.insert(rows.end(), row, row + width);
          });
          return rows;
        };
        return to_numpy(without_gil(gather), {positions.size(), width});
      });

  nb::class_<Texts>(m, "Texts")
      .def(nb::init<RegionPtr, RegionPtr, size_t>())
      .def("get",
           [](const Texts& self, Positions positions) {
             nb::list texts;
             for_each_requested(positions, std::bind_front(&Texts::request, &self),
                                [&](size_t i) { texts.append(bytes_of(self[i])); });
             return texts;
           })
      .def("take",
           [](const Texts& self, Positions positions) {
             std::vector<uint64_t> offsets{0};
             std::vector<uint8_t> bytes;
             without_gil([&] {
               for_each_requested(positions, std::bind_front(&Texts::request, &self),
                                  [&](size_t i) {
                                    const std::string_view text = self[i];
                                    bytes.insert(bytes.end(), text.begin(), text.end());
                                    offsets.push_back(bytes.size());
                                  });
             });
             return nb::make_tuple(to_numpy(std::move(offsets)), to_numpy(std::move(bytes)));
           })
      .def("order",
           [](const Texts& self) { return to_numpy(without_gil([&] { return self.order(); })); })
      .def("run_starts",
           [](const Texts& self, const Region& order) {
             return to_numpy(without_gil([&] { return self.run_starts(order); }));
           })
      .def(
          "rank",
          [](const Texts& self, nb::bytes key, bool inclusive, const Region* order) {
            return self.rank({key.c_str(), key.size()}, inclusive, order);
          },
          "key"_a, "inclusive"_a, "order"_a.none())
      .def(
          "find",
          [](const Texts& self, const Texts& keys, const Region* order) {
            return to_numpy(without_gil([&] { return self.find(keys, order); }));
          },
          "keys"_a, "order"_a.none());

  nb::class_<Codes>(m, "Codes")
      .def(nb::init<RegionPtr, Bounds, size_t, size_t, RegionPtr, RegionPtr>(), "blocks"_a,
           "starts"_a, "record_bytes"_a, "entries_per_row"_a, "entry_rows"_a.none(),
           "row_entries"_a.none())
      .def_static("pack",
                  [](Array<uint8_t, 2> records, const Bounds& starts) {
                    require_rising(starts, records.shape(0));
                    require(records.shape(1) > 4, "a record is a correction and a code");
                    return to_numpy(without_gil(
                        [&] { return Codes::pack(records.data(), records.shape(1), starts); }));
                  })
      .def("records", [](const Codes& self, Positions rows) {
        const size_t count = rows.size(), each = self.entries_per_row(),
                     width = self.record_bytes();
        std::vector<uint32_t> lists(count * each);
        std::vector<uint8_t> records(count * each * width);
        without_gil([&] {
          for (size_t i = 0; i < count * each; i++) {
            const size_t entry = self.entry_of(rows(i / each), i % each);
            lists[i] = self.copy_record(entry, &records[i * width]);
          }
        });
        return nb::make_tuple(to_numpy(std::move(lists), {count, each}),
                              to_numpy(std::move(records), {count, each, width}));
      });
}

void bind_training(nb::module_& m) {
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

void bind_model(nb::module_& m) {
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

void bind_search(nb::module_& m) {
  nb::class_<Selection>(m, "Selection")
      .def(
          "__init__",
          [](Selection* self, std::shared_ptr<const SegmentView> segment, RegionPtr rows,
             size_t count) { new (self) Selection(segment, {segment->rows(), rows, count}); },
          "segment"_a, "rows"_a.none(), "count"_a);
  nb::class_<Difficulty>(m, "Difficulty").def(nb::init<float, float>());
  nb::class_<Effort>(m, "Effort")
      .def(nb::init<float, float, float, Difficulty, Difficulty, float, float, size_t,
                    std::optional<size_t>>(),
           "scan_tolerance"_a, "rerank_tolerance"_a, "caution"_a, "usual"_a, "spread"_a,
           "usual_rows"_a, "growth"_a, "least_lists"_a, "rerank"_a.none());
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

NB_MODULE(_native, m) {
  nb::set_leak_warnings(false);  // background threads may still hold segments at exit
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Damaged& damage) {
      PyErr_SetString(nb::module_::import_("nearkin.errors").attr("Damaged").ptr(), damage.what());
    }
  });
  m.attr("PAGE_BYTES") = Pages::kBytes;
  m.attr("MASK_SLACK_BYTES") = Mask::kSlackBytes;
  m.attr("LARGEST_MODEL_VALUE") = Model::kLargestValue;
  m.def("simd_levels", simd_levels);
  m.def("use_simd", use_simd);
  m.def("simd_level", [] { return kernels().name; });
  bind_files(m);
  bind_storage(m);
  bind_training(m);
  bind_model(m);
  bind_filters(m);
  bind_search(m);
  bind_stages(m);
  bind_sparse(m);
  bind_text(m);
}
