#include "dispatch.h"

#include <stdexcept>

namespace nearkin {
namespace {

std::vector<const Kernels*> runnable() {
  std::vector<const Kernels*> found;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    found.push_back(&kAvx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&kAvx2);
#elif defined(__aarch64__)
  found.push_back(&kNeon);
#endif
  found.push_back(&kPortable);
  return found;
}

}  // namespace

std::atomic<const Kernels*> chosen_kernels = runnable().front();

std::vector<std::string> simd_levels() {
  std::vector<std::string> names;
  for (const Kernels* level : runnable()) names.emplace_back(level->name);
  return names;
}

void use_simd(const std::string& name) {
  for (const Kernels* level : runnable()) {
    if (name == level->name) return chosen_kernels.store(level);
  }
  throw std::invalid_argument("this CPU cannot run the kernels named " + name);
}

}  // namespace nearkin
