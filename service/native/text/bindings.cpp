// The part of nearkin._native that splits text into words.
#include "bindings.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include "text/numbered_words.h"

namespace nearkin {
namespace {

template <class Words>
nb::list strings_of(const Words& words) {
  nb::list strings;
  for (size_t i = 0; i < words.size(); i++) strings.append(words[i]);
  return strings;
}

}  // namespace

void bind_text(nb::module_& m) {
  m.def("split_words", [](std::string_view text, Fold fold) {
    return strings_of(Splitter(std::move(fold)).split(text));
  });

  nb::class_<NumberedWords>(m, "NumberedWords")
      .def(nb::init<Fold>())
      .def("add", &NumberedWords::add)
      .def("take", [](NumberedWords& self) {
        return nb::make_tuple(strings_of(self), to_numpy(std::move(self.numbers)),
                              to_numpy(std::move(self.sizes)));
      });
}

}  // namespace nearkin
