// The part of nearkin._native that matches filters.
#include "bindings.h"

#include <nanobind/stl/string_view.h>

#include <cmath>

#include "filter/facets.h"
#include "filter/instants.h"
#include "filter/selector.h"

namespace nearkin {
namespace {

// The types of the values that a term holds; storage/segments/postings.py has the others.
enum Tag : char { kNull = 1, kBoolean, kNumber, kString };
constexpr size_t kStringPrefixBytes = 40;

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// The nearest double, then what that is off by, so that large integers compare exactly. Adding
// zero turns -0.0 into 0.0.
void append_number(nb::handle number, std::string& key) {
  int64_t whole;
  const double nearest =
      nb::try_cast(number, whole, false) ? whole : nb::cast<double>(number) + 0.0;
  const uint64_t bits = std::bit_cast<uint64_t>(nearest) ^ (nearest < 0 ? ~0ull : 1ull << 63);
  const uint64_t big_endian = __builtin_bswap64(bits);
  key.append(reinterpret_cast<const char*>(&big_endian), 8);
  if (std::abs(nearest) < 0x1p53 || !nb::isinstance<nb::int_>(number)) return key.push_back('\x80');
  const nb::object rest = number - nb::int_(nb::float_(nearest));
  const int size = (nb::cast<int>(rest.attr("bit_length")()) + 7) / 8;
  key += char(rest > nb::int_(0) ? 0x80 + size : 0x80 - size);
  const nb::object digits = rest & ((nb::int_(1) << nb::int_(8 * size)) - nb::int_(1));
  key += text_of(nb::bytes(digits.attr("to_bytes")(size)));
}

// A long string is kept as its start, then a digest of the whole.
void append_string(std::string_view text, std::string& key) {
  key += text.substr(0, kStringPrefixBytes);
  if (text.size() <= kStringPrefixBytes) return;
  static const nb::handle blake2b =
      nb::getattr(nb::module_::import_("hashlib"), "blake2b").release();
  key += text_of(nb::bytes(blake2b(bytes_of(text), "digest_size"_a = 16).attr("digest")()));
}

// Appends a scalar's type and value, written so that keys sort as their values do.
void append_value(nb::handle value, std::string& key) {
  if (value.is_none()) {
    key += kNull;
  } else if (nb::isinstance<nb::bool_>(value)) {
    key += {kBoolean, value.is(nb::bool_(true))};
  } else if (nb::isinstance<nb::str>(value)) {
    append_string(nb::cast<std::string_view>(value), key += kString);
  } else {
    append_number(value, key += kNumber);
  }
}

// The rows that have one of the scalars at a path or, if `is_inverse`, any other scalar but null.
Filter values_among(const nb::bytes& path_key, const nb::list& values, bool is_inverse) {
  const std::string path = text_of(path_key);
  std::vector<std::string> terms[kString + 1];
  std::string term = path;
  for (const nb::handle value : values) {
    if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::dict>(value)) continue;
    term.resize(path.size());
    append_value(value, term);
    terms[size_t(term[path.size()])].push_back(term);
  }
  std::vector<Filter> parts;
  for (const Tag tag : {kNull, kBoolean, kNumber, kString}) {
    if (is_inverse ? tag == kNull : terms[tag].empty()) continue;
    parts.push_back(Filter::terms_among(path + char(tag), std::move(terms[tag]), is_inverse));
  }
  return Filter::any_of(std::move(parts));
}

void bind_keys(nb::module_& m) {
  m.attr("STRING_PREFIX_BYTES") = kStringPrefixBytes;
  m.def(
      "value_key",
      [](nb::handle value) {
        std::string key;
        append_value(value, key);
        return bytes_of(key);
      },
      "value"_a.none());
  m.def("instant_key", [](const nb::str& text) -> nb::object {
    std::string_view encoded;
    const auto key = nb::try_cast(text, encoded) ? instant_key(encoded) : std::nullopt;
    return key ? nb::object(bytes_of(*key)) : nb::none();
  });
}

void bind_trees(nb::module_& m) {
  using Bytes = const nb::bytes&;
  using Bound = const std::optional<nb::bytes>&;
  static auto bound_of = [](Bound high) { return high ? text_of(*high) : Filter::Bound(); };
  nb::class_<Filter>(m, "Filter")
      .def_static("all_of", &Filter::all_of)
      .def_static("any_of", &Filter::any_of)
      .def_static("negation", &Filter::negation)
      .def_static("values_among", &values_among)
      .def_static(
          "terms_between",
          [](Bytes prefix, Bytes low, Bound high) {
            return Filter::terms_between(text_of(prefix), text_of(low), bound_of(high));
          },
          "prefix"_a, "low"_a, "high"_a.none())
      .def_static("ids_among", &Filter::ids_among)
      .def_static(
          "ids_between",
          [](Bytes low, Bound high) { return Filter::ids_between(text_of(low), bound_of(high)); },
          "low"_a, "high"_a.none())
      .def_static("given", &Filter::given);
}

std::vector<uint32_t> sorted_positions(const SelectedRows& rows) {
  std::vector<uint32_t> all;
  rows.for_each_chunk([&](std::span<const uint32_t> positions) {
    all.insert(all.end(), positions.begin(), positions.end());
  });
  if (!std::ranges::is_sorted(all)) std::ranges::sort(all);
  return all;
}

std::vector<uint32_t> those_selected(const SelectedRows& rows,
                                     std::span<const uint32_t> positions) {
  std::vector<uint32_t> kept;
  for (size_t first = 0; first < positions.size(); first += 64) {
    const uint64_t all = low_bits(std::min<size_t>(64, positions.size() - first));
    for (uint64_t bits = rows.keep(&positions[first], all); bits; bits &= bits - 1) {
      kept.push_back(positions[first + std::countr_zero(bits)]);
    }
  }
  return kept;
}

template <size_t (SelectedRows::*kMeasure)() const>
size_t total_of(const Selected& selected) {
  size_t total = 0;
  for (const SelectedRows& rows : selected.segments) total += (rows.*kMeasure)();
  return total;
}

void bind_selection(nb::module_& m) {
  using TextsPtr = std::shared_ptr<const Texts>;
  nb::class_<Postings>(m, "Postings").def(nb::init<TextsPtr, RegionPtr, RegionPtr, size_t>());

  nb::class_<Filterable>(m, "Filterable")
      .def(
          "__init__",
          [](Filterable* self, TextsPtr namespaces, RegionPtr starts, TextsPtr ids, RegionPtr by_id,
             std::shared_ptr<const Postings> postings, RegionPtr live, size_t live_count) {
            require(Mask(live).covers(ids->size()), "a mask is short");
            require(!postings || postings->rows() == ids->size(), "the postings are of other rows");
            new (self) Filterable{namespaces, starts, ids, by_id, postings, live, live_count};
          },
          "namespaces"_a, "namespace_starts"_a, "ids"_a, "by_id"_a, "postings"_a.none(),
          "live"_a.none(), "live_count"_a);

  nb::class_<SelectedRows>(m, "SelectedRows")
      .def_ro("estimate", &SelectedRows::count)
      .def("count", &SelectedRows::exact_count, nb::call_guard<nb::gil_scoped_release>())
      .def("positions",
           [](const SelectedRows& self) {
             return to_numpy(without_gil([&] { return sorted_positions(self); }));
           })
      .def("among",
           [](const SelectedRows& self, Positions positions) {
             return to_numpy(without_gil([&] { return those_selected(self, span_of(positions)); }));
           })
      .def("count_terms",
           [](const SelectedRows& self, const Postings& postings, const nb::bytes& prefix) {
             require(postings.rows() == self.size(), "the postings are of other rows");
             auto [ranks, counts] = without_gil(
                 [&, start = text_of(prefix)] { return count_terms(self, postings, start); });
             return nb::make_tuple(to_numpy(std::move(ranks)), to_numpy(std::move(counts)));
           });

  nb::class_<Selected>(m, "Selected")
      .def("rows", [](const Selected& self) { return self.segments; })
      .def("estimates",
           [](const Selected& self) {
             nb::list counts;
             for (const SelectedRows& rows : self.segments) counts.append(rows.count);
             return counts;
           })
      .def("spans",
           [](const Selected& self) {
             nb::list spans;
             for (const SelectedRows& rows : self.segments) spans.append(rows.range().size());
             return spans;
           })
      .def("listing_cost", total_of<&SelectedRows::listing_cost>)
      .def("nbytes", total_of<&SelectedRows::most_bytes>);

  nb::class_<Selector>(m, "Selector")
      .def(nb::init<std::vector<Filterable>>())
      .def(
          "select",
          [](const Selector& self, const nb::bytes& name, const Filter* filter,
             std::vector<std::vector<RegionPtr>> given, std::optional<size_t> most_rows) {
            auto select = [&, text = std::string_view(name.c_str(), name.size())] {
              return self.select(text, filter, given, Allowance(most_rows.value_or(SIZE_MAX)));
            };
            try {
              return std::optional(most_rows ? select() : without_gil(select));
            } catch (const OverAllowance&) {
              return std::optional<Selected>();
            }
          },
          "namespace"_a, "filter"_a.none(), "given"_a, "most_rows"_a.none());
}

}  // namespace

void bind_filters(nb::module_& m) {
  bind_keys(m);
  bind_trees(m);
  bind_selection(m);
}

}  // namespace nearkin
