// Chooses the kernels at run time.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "kernels.h"

namespace nearkin {

std::vector<std::string> simd_levels();  // those this CPU runs, fastest first
void use_simd(const std::string& level);

extern std::atomic<const Kernels*> chosen_kernels;
inline const Kernels& kernels() { return *chosen_kernels.load(std::memory_order_relaxed); }

}  // namespace nearkin
