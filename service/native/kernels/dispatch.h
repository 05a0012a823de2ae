// Chooses the kernels at run time.
#pragma once

#include <string>
#include <vector>

#include "kernels.h"

namespace nearkin {

std::vector<std::string> simd_levels();  // those this CPU runs, fastest first
void use_simd(const std::string& level);
const Kernels& kernels();

}  // namespace nearkin
