// Checks every kernel of the fastest level that this CPU runs against the portable one, on seeded
// input. It needs no Python, so it also runs cross-compiled under an emulator.
//
// usage: compare_kernels EXPECTED_LEVEL
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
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

size_t padded(size_t count, size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

void compare_scans() {
  const size_t bytes = between(1, 600), count = between(1, kScanBlocks);
  const auto tables = drawn<uint8_t>(256 * bytes, between(0, 250), 255);
  std::vector<std::vector<uint8_t>> stored;
  std::vector<Block> blocks;
  while (blocks.size() < count) {
    const uint32_t rows = std::min<int>(between(1, 100), kBlockRows);
    auto& block = stored.emplace_back(drawn<uint8_t>((4 + bytes) * rows + 4 * kBlockRows, 0, 255));
    for (size_t row = 0; row < rows; row++) {
      const float offset = between(-500, 500);
      uint32_t correction;
      std::memcpy(&correction, &offset, 4);
      correction |= between(3, 5) << 7;  // a scale of 1/2, 1 or 2
      std::memcpy(&block[4 * row], &correction, 4);
    }
    blocks.push_back({block.data(), rows, float(between(-9, 9))});
  }
  const Scan scan{tables.data(), bytes, 0.5f, -64.f * bytes};
  for (const auto kernel : {&Kernels::scan_bytes, &Kernels::scan_nibbles}) {
    expect_same<float>("scan", count * kBlockRows, [&](const Kernels& level, float* out) {
      Summary found[kScanBlocks];
      (level.*kernel)(scan, blocks.data(), count, blocks.data(), out, found);
      for (size_t b = 0; b < count; b++, out += kBlockRows) {
        const size_t rows = blocks[b].rows;
        double sum = 0, size = 0;
        for (size_t row = 0; row < rows; row++) sum += out[row], size += std::abs(out[row]);
        expect(found[b].least == *std::min_element(out, out + kBlockRows), "a scan's least");
        expect(std::abs(found[b].sum - sum) <= 1e-5 * size, "a scan's sum");
      }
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
  const auto weights = drawn<int8_t>(4 * bounds.back(), -127, 127);
  const int shift = between(6, 11);  // the least of these leave entries to be clamped
  for (const size_t entries : {16, 256}) {
    const auto codebooks = drawn<uint8_t>(4 * bounds.back() * entries, 1, 255);
    const size_t slices = bounds.size() - 1;
    expect_same<uint8_t>("fill_tables", slices * entries, [&](const Kernels& level, uint8_t* out) {
      level.fill_tables(weights.data(), shift, bounds.data(), slices, codebooks.data(), entries,
                        out);
    });
  }
}

void compare_preparations() {
  const size_t count = between(1, 200), whole = padded(count, 16);
  const auto values = drawn<float>(whole, -40, 40), others = drawn<float>(whole, -4, 4);
  const auto bytes = drawn<int8_t>(whole, -128, 127);
  expect_same<float>("dot", 1, [&](const Kernels& level, float* out) {
    *out = level.dot(values.data(), others.data(), count);
  });
  expect_same<float>("dot_bytes", 1, [&](const Kernels& level, float* out) {
    *out = level.dot_bytes(values.data(), bytes.data(), whole);
  });
  expect_same<float>("standardize", count, [&](const Kernels& level, float* out) {
    level.standardize(values.data(), others.data(), 0.5f, 15, count, out);
  });
  for (const Kernels* level : {&kernels(), &kPortable}) {
    std::vector<int16_t> words(count);
    const float unit = level->round_to_words(values.data(), others.data(), count, words.data());
    double square = 0;
    for (size_t i = 0; i < count; i++) {
      const double scaled = values[i] * others[i];
      square += scaled * scaled;
      expect(std::abs(words[i] - scaled / unit) <= 0.51, "round_to_words");
    }
    expect(std::abs(32000 * unit - std::sqrt(square)) <= 1e-2, "round_to_words's unit");
  }
}

void compare_orderings() {
  const size_t blocks = between(1, 20), count = between(1, 64);
  auto keys = drawn<float>(kBlockRows * blocks, -40, 40);
  const size_t whole = padded(count, 16);
  expect(kernels().least(keys.data(), whole) == kPortable.least(keys.data(), whole), "least");

  std::vector<uint32_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t slot) { return keys[slot]; });
  for (const Kernels* level : {&kernels(), &kPortable}) {
    std::vector<float> left(keys), minima(padded(blocks, 16), kInfinity);
    for (size_t slot = 0; slot < keys.size(); slot++) {
      minima[slot / kBlockRows] = std::min(minima[slot / kBlockRows], keys[slot]);
    }
    for (size_t turn = 0; turn < count; turn++) {
      const Popped popped = level->pop_least(left.data(), minima.data(), blocks);
      expect(popped.slot == order[turn] && popped.key == keys[popped.slot], "pop_least");
    }
  }

  keys[between(0, count - 1)] = NAN;
  expect_same<int32_t>("count_less", whole, [&](const Kernels& level, int32_t* out) {
    level.count_less(std::vector(keys).data(), count, out);
  });
}

void compare_stopping_kernels() {
  const auto estimates = drawn<float>(64, -40, 40);
  uint64_t selected = 1;
  for (size_t row = 1; row < 64; row++) selected |= uint64_t(between(0, 1)) << row;
  Summary plain;
  std::vector<float> finite(64, kInfinity);
  uint64_t under = 0;
  for (size_t row = 0; row < 64; row++) {
    under |= uint64_t(estimates[row] <= estimates[0]) << row;
    if (selected >> row & 1) {
      finite[row] = estimates[row];
      plain = {std::min(plain.least, estimates[row]), plain.sum + estimates[row]};
    }
  }
  auto keys = drawn<float>(64 * between(1, 4), -4, 300);
  keys[0] = kInfinity;
  double decayed = 0;
  for (const float key : keys) decayed += std::min(1., std::exp2(0.3 * (2 - key)));
  for (const Kernels* level : {&kernels(), &kPortable}) {
    const Summary found = level->summarize(finite.data());
    expect(found.least == plain.least && found.sum == plain.sum, "summarize");
    expect(level->within(estimates.data(), estimates[0]) == under, "within");
    std::vector<float> sorted(16 * between(1, 3), kInfinity), chosen(sorted);
    level->keep_least(estimates.data(), selected, sorted.data(), sorted.size());
    for (size_t row = 0; row < 64; row++) {
      if (selected >> row & 1) chosen.push_back(estimates[row]);
    }
    std::ranges::sort(chosen);
    expect(std::equal(sorted.begin(), sorted.end(), chosen.begin()), "keep_least");
    const float sum = level->decayed_sum(keys.data(), keys.size(), 2, 0.3f);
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
      const auto distance = [&](const Kernels& level) {
        return level.distance[metric][type](query.data(), stored[type], dimension, stored[type]);
      };
      const float fast = distance(kernels()), plain = distance(kPortable);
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
    compare_preparations();
    compare_orderings();
    compare_stopping_kernels();
    compare_distances();
    compare_tiles();
  }
  std::printf("%s agrees with the portable kernels in %zu checks\n", kernels().name, checks);
}
