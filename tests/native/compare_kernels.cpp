// Checks every kernel of the fastest level that this CPU runs against the portable one, on seeded
// input. It needs no Python, so it also runs cross-compiled under an emulator.
//
// usage: compare_kernels EXPECTED_LEVEL
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "kernels/dispatch.h"

using namespace nearkin;

namespace {

std::mt19937 generator(1);
size_t checks = 0;

int between(int least, int most) { return std::uniform_int_distribution(least, most)(generator); }

// Small whole numbers keep float sums exact, so results must agree whatever their order.
template <class T>
std::vector<T> drawn(size_t count, int least, int most) {
  std::vector<T> values(count);
  for (T& value : values) value = T(between(least, most));
  return values;
}

void expect(bool holds, const char* kernel) {
  checks++;
  if (holds) return;
  std::fprintf(stderr, "%s: %s differs from the portable kernel\n", kernels().name, kernel);
  std::exit(1);
}

template <class T, class Run>
void expect_same(const char* kernel, size_t count, Run run) {
  std::vector<T> fast(count), plain(count);
  run(kernels(), fast.data());
  run(kPortable, plain.data());
  expect(fast == plain, kernel);
}

void compare_scans() {
  const size_t bytes = between(1, 600), rows = between(1, 64);
  const auto tables = drawn<uint8_t>(256 * bytes, between(0, 250), 255);
  auto block = drawn<uint8_t>((4 + bytes) * rows + 4 * kBlockRows, 0, 255);
  for (size_t row = 0; row < rows; row++) {
    const float offset = between(-500, 500);
    uint32_t correction;
    std::memcpy(&correction, &offset, 4);
    correction |= between(3, 5) << 7;  // a scale of 1/2, 1 or 2
    std::memcpy(&block[4 * row], &correction, 4);
  }
  for (const auto kernel : {&Kernels::scan_bytes, &Kernels::scan_nibbles}) {
    const Scan scan{tables.data(), bytes, 0.5f, -64.f * bytes, 7, -50.f * bytes};
    expect_same<float>("scan", 2 * rows, [&](const Kernels& level, float* out) {
      float estimates[kBlockRows];
      const uint64_t passed = (level.*kernel)(scan, block.data(), rows, block.data(), estimates);
      for (size_t row = 0; row < rows; row++) *out++ = estimates[row], *out++ = passed >> row & 1;
    });
  }
}

void compare_query_kernels() {
  const size_t quads = between(1, 300), panels = between(1, 3);
  const int largest = std::min<int>(32000, 4'000'000 / quads);
  const auto input = drawn<int16_t>(4 * quads, -largest, largest);
  const auto matrix = drawn<uint8_t>(256 * quads * panels, 1, 255);
  expect_same<int32_t>("multiply", 64 * panels, [&](const Kernels& level, int32_t* out) {
    level.multiply(input.data(), quads, matrix.data(), panels, out);
  });

  std::vector<uint32_t> bounds{0};
  for (int slice = between(1, 9); slice; slice--) bounds.push_back(bounds.back() + between(0, 6));
  const auto weights = drawn<float>(bounds.back(), -3, 3);
  for (const size_t entries : {16, 256}) {
    const auto codebooks = drawn<int8_t>(bounds.back() * entries, -7, 7);
    const size_t slices = bounds.size() - 1;
    expect_same<uint8_t>("fill_tables", slices * entries, [&](const Kernels& level, uint8_t* out) {
      level.fill_tables(weights.data(), bounds.data(), slices, codebooks.data(), entries, out);
    });
  }

  const auto keys = drawn<float>(16 * between(1, 12), -40, 40);
  expect(kernels().least(keys.data(), keys.size()) == kPortable.least(keys.data(), keys.size()),
         "least");
}

void compare_stopping_kernels() {
  const auto estimates = drawn<float>(64, -40, 40);
  uint64_t selected = 1;
  for (size_t row = 1; row < 64; row++) selected |= uint64_t(between(0, 1)) << row;
  Summary plain;
  uint64_t under = 0;
  for (size_t row = 0; row < 64; row++) {
    under |= uint64_t(estimates[row] <= estimates[0]) << row;
    if (selected >> row & 1)
      plain = {std::min(plain.least, estimates[row]), plain.sum + estimates[row]};
  }
  auto keys = drawn<float>(64 * between(1, 4), -4, 300);
  keys[0] = kInfinity;
  const auto weights = drawn<float>(keys.size(), 0, 500);
  double decayed = 0;
  for (size_t i = 0; i < keys.size(); i++)
    decayed += weights[i] * std::min(1., std::exp2(0.3 * (2 - keys[i])));
  for (const Kernels* level : {&kernels(), &kPortable}) {
    const Summary found = level->summarize(estimates.data(), &selected, 1);
    expect(found.least == plain.least && found.sum == plain.sum, "summarize");
    expect(level->within(estimates.data(), estimates[0]) == under, "within");
    std::vector<float> sorted(16 * between(1, 3), kInfinity), chosen(sorted);
    level->keep_least(estimates.data(), selected, sorted.data(), sorted.size());
    for (size_t row = 0; row < 64; row++) {
      if (selected >> row & 1) chosen.push_back(estimates[row]);
    }
    std::ranges::sort(chosen);
    expect(std::equal(sorted.begin(), sorted.end(), chosen.begin()), "keep_least");
    const float sum = level->decayed_sum(keys.data(), weights.data(), keys.size(), 2, 0.3f);
    expect(sum >= 0.999 * decayed && sum <= 1.07 * decayed, "decayed_sum");
  }
}

void compare_distances() {
  const size_t dimension = between(1, 200);
  auto halves = drawn<uint16_t>(dimension, 0x3000, 0x4400);
  for (uint16_t& half : halves) half |= between(0, 1) << 15;
  expect_same<float>("widen", dimension, [&](const Kernels& level, float* out) {
    level.widen(halves.data(), dimension, out);
  });
  std::vector<float> row(dimension), query = drawn<float>(dimension, -8, 8);
  for (float& value : query) value /= 8 * std::sqrt(dimension);
  kPortable.widen(halves.data(), dimension, row.data());
  const void* stored[] = {row.data(), halves.data()};
  for (size_t metric = 0; metric < 3; metric++) {
    for (size_t type = 0; type < 2; type++) {
      const float fast = kernels().distance[metric][type](query.data(), stored[type], dimension);
      const float plain = kPortable.distance[metric][type](query.data(), stored[type], dimension);
      expect(std::abs(fast - plain) <= 1e-5f * (1 + std::abs(plain)), "distance");
    }
  }
}

void compare_tiles() {
  const size_t count = between(1, 21), dimension = between(1, 40), panels = between(1, 3);
  const auto rows = drawn<float>(count * dimension, -9, 9);
  const auto columns = drawn<float>(panels * 64 * dimension, -9, 9);
  const auto lifts = drawn<float>(panels * 64, -99, 0);
  expect_same<uint32_t>("nearest", count, [&](const Kernels& level, uint32_t* out) {
    level.nearest(rows.data(), count, dimension, dimension, columns.data(), lifts.data(), panels,
                  out);
  });
  const auto weights = drawn<float>(count, 1, 2), biases = drawn<float>(count, -99, 0);
  expect_same<uint64_t>("screen", count, [&](const Kernels& level, uint64_t* out) {
    level.screen(rows.data(), count, dimension, columns.data(), weights.data(), biases.data(),
                 lifts.data(), out);
  });
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2 || std::strcmp(arguments[1], kernels().name)) {
    std::fprintf(stderr, "the fastest level here is %s, not the one expected\n", kernels().name);
    return 2;
  }
  for (int round = 0; round < 200; round++) {
    compare_scans();
    compare_query_kernels();
    compare_stopping_kernels();
    compare_distances();
    compare_tiles();
  }
  std::printf("%s agrees with the portable kernels in %zu checks\n", kernels().name, checks);
}
