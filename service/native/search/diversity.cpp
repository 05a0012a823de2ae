#include "search/diversity.h"

#include <algorithm>
#include <cmath>

#include "kernels/dispatch.h"
#include "sums.h"

namespace nearkin {

std::vector<uint32_t> diversify(Metric metric, const float* vectors, size_t dimension,
                                std::span<const float> distances, size_t k, float diversity,
                                bool is_squared) {
  struct Candidate {
    uint32_t number;
    uint32_t compared = 0;    // with this many of the rows chosen
    float apart = kInfinity;  // from the nearest of those
  };
  std::vector<Candidate> left;
  for (uint32_t number = 0; number < distances.size(); number++) left.push_back({number});
  auto merit = [&](const Candidate& c) {
    return diversity * c.apart - (1 - diversity) * distances[c.number];
  };

  const Distance distance = kernels().distance[size_t(metric)][0];
  std::vector<uint32_t> chosen;
  Buffer<float> queries;  // the rows chosen, as `distance` takes them
  queries.reserve(std::min(k, left.size()) * dimension);
  while (chosen.size() < k && !left.empty()) {
    auto best = left.begin();
    float best_merit = -kInfinity;
    for (auto c = left.begin(); c != left.end() && !chosen.empty(); c++) {
      // A comparison can only lower a merit, so one that is already beaten needs no more.
      while (c->compared < chosen.size() && merit(*c) > best_merit) {
        const float* query = &queries[c->compared++ * dimension];
        const float apart = distance(query, vectors + c->number * dimension, dimension, query);
        c->apart = std::min(c->apart, is_squared ? apart * apart : apart);
      }
      if (merit(*c) > best_merit) best = c, best_merit = merit(*c);
    }
    const float* row = vectors + best->number * dimension;
    const float scale = metric == Metric::kCosine ? inverse_length(dot(row, row, dimension)) : 1;
    queries.resize(queries.size() + dimension);
    std::transform(row, row + dimension, queries.end() - dimension,
                   [scale](float value) { return value * scale; });
    chosen.push_back(best->number);
    left.erase(best);
  }
  return chosen;
}

}  // namespace nearkin
