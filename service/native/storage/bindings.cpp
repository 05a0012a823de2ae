// The part of nearkin._native that opens files, and reads their columns and codes.
#include "bindings.h"

#include <sys/mman.h>

#include "storage/codes.h"
#include "storage/texts.h"

namespace nearkin {
namespace {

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
  m.attr("PAGE_BYTES") = Pages::kBytes;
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

void bind_columns(nb::module_& m) {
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
}

void bind_codes(nb::module_& m) {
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

}  // namespace

void bind_storage(nb::module_& m) {
  bind_files(m);
  bind_columns(m);
  bind_codes(m);
}

}  // namespace nearkin
