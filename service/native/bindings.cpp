// The module nearkin._native; its types are in _native.pyi. Each folder has its own bindings, which
// check shapes, and release the GIL around every loop over rows.
#include "bindings.h"

#include "kernels/dispatch.h"
#include "storage/region.h"

using namespace nearkin;

NB_MODULE(_native, m) {
  nb::set_leak_warnings(false);  // background threads may still hold segments at exit
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Damaged& damage) {
      PyErr_SetString(nb::module_::import_("nearkin.errors").attr("Damaged").ptr(), damage.what());
    }
  });
  m.def("simd_levels", simd_levels);
  m.def("use_simd", use_simd);
  m.def("simd_level", [] { return kernels().name; });
  bind_storage(m);
  bind_training(m);
  bind_model(m);
  bind_filters(m);
  bind_search(m);
  bind_sparse(m);
  bind_text(m);
}
