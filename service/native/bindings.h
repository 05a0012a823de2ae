// What the files that make up nearkin._native share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

namespace nearkin {

namespace nb = nanobind;
using namespace nb::literals;

template <class T, size_t kDimensions>
using Array = nb::ndarray<const T, nb::ndim<kDimensions>, nb::c_contig, nb::device::cpu>;
using Positions = Array<uint32_t, 1>;
using Bounds = std::vector<uint32_t>;

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw nb::value_error(otherwise);
}

inline void require_rising(const Bounds& bounds, size_t end) {
  require(bounds.size() > 1 && bounds[0] == 0 && bounds.back() == end &&
              std::is_sorted(bounds.begin(), bounds.end()),
          "bounds must rise from 0 to the size of what they divide");
}

template <class Compute>
auto without_gil(Compute compute) {
  nb::gil_scoped_release released;
  return compute();
}

template <class T>
nb::ndarray<nb::numpy, T> to_numpy(std::vector<T> values, std::initializer_list<size_t> shape) {
  auto* held = new std::vector<T>(std::move(values));
  nb::capsule owner(held, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return {held->data(), shape, owner};
}

template <class T>
nb::ndarray<nb::numpy, T> to_numpy(std::vector<T> values) {
  const size_t size = values.size();
  return to_numpy(std::move(values), {size});
}

inline std::span<const uint32_t> span_of(const Positions& array) {
  return {array.data(), array.size()};
}
inline nb::str str_of(std::string_view text) { return nb::str(text.data(), text.size()); }
inline nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

void bind_storage(nb::module_& m);
void bind_training(nb::module_& m);
void bind_model(nb::module_& m);
void bind_search(nb::module_& m);
void bind_sparse(nb::module_& m);
void bind_text(nb::module_& m);
void bind_filters(nb::module_& m);

}  // namespace nearkin
