// The kernels that are the same on every instruction set, written once over the vector types.
//
// Included inside an unnamed namespace, after the file has defined:
//   kTileVectors           vectors of sums per row that fit the registers, for four rows
//   from_bytes, to_bytes   kLanes signed bytes to floats; floats rounded to unsigned bytes
//   from_halves            kLanes half floats to floats
//   total, lowest          across the lanes
//   at_most                a bit per lane where a <= b
//   shifted_in             the last lane of a, then all but the last of b
#pragma once

// Turns a block's table sums into estimates.
inline uint64_t finish_block(const Scan& scan, const uint8_t* corrections, const Floats* sums,
                             float* estimates) {
  uint64_t passed = 0;
  for (size_t i = 0; i < kBlockRows / kLanes; i++) {
    const Ints correction = load<Ints>(corrections + 4 * kLanes * i);
    const Floats offset = (Floats)(correction & int32_t(~kScaleMask));
    const Floats scale =
        (Floats)(((correction & int32_t(kScaleMask)) << kScaleShift) + int32_t(kSmallestScaleBits));
    const Floats estimate = offset + scan.base - scale * (sums[i] * scan.step + scan.bias);
    store(estimates + kLanes * i, estimate);
    passed |= uint64_t(at_most(estimate, splat(scan.bound))) << (kLanes * i);
  }
  return passed;
}

// A block's corrections take four cache lines; the scan loops fetch the rest, a line per code byte.
inline const uint8_t* prefetch_terms(const uint8_t* block) {
  for (size_t line = 0; line < 4; line++) __builtin_prefetch(block + 64 * line);
  return block + 4 * kBlockRows;
}

template <size_t kVectors>
void fill_entries(const float* weights, size_t axes, const int8_t* codebooks, size_t entries,
                  uint8_t* table) {
  Floats sums[kVectors];
  for (Floats& sum : sums) sum = splat(128);
  for (size_t axis = 0; axis < axes; axis++) {
    for (size_t v = 0; v < kVectors; v++) {
      sums[v] += weights[axis] * from_bytes(codebooks + axis * entries + v * kLanes);
    }
  }
  for (size_t v = 0; v < kVectors; v++) to_bytes(sums[v], table + v * kLanes);
}

void fill_tables(const float* weights, const uint32_t* bounds, size_t slices,
                 const int8_t* codebooks, size_t entries, uint8_t* tables) {
  for (size_t slice = 0; slice < slices; slice++, tables += entries) {
    const size_t first = bounds[slice], axes = bounds[slice + 1] - first;
    const int8_t* codebook = codebooks + first * entries;
    if (entries == 16) {
      fill_entries<16 / kLanes>(weights + first, axes, codebook, 16, tables);
      continue;
    }
    for (size_t entry = 0; entry < 256; entry += 8 * kLanes) {
      fill_entries<8>(weights + first, axes, codebook + entry, 256, tables + entry);
    }
  }
}

inline Floats from_stored(const float* values) { return load<Floats>(values); }
inline Floats from_stored(const uint16_t* values) { return from_halves(values); }

template <class Stored>
Floats from_last_few(const Stored* values, size_t count) {
  Stored padded[kLanes] = {};
  for (size_t i = 0; i < count; i++) padded[i] = values[i];
  return from_stored(padded);
}

template <Metric kMetric, class Stored>
float distance(const float* query, const void* stored, size_t dimension) {
  const Stored* row = static_cast<const Stored*>(stored);
  Floats sums[4] = {}, squares[4] = {};
  auto add = [&](size_t chain, Floats q, Floats x) {
    sums[chain] += kMetric == Metric::kL2 ? (q - x) * (q - x) : q * x;
    if (kMetric == Metric::kCosine) squares[chain] += x * x;
  };
  size_t i = 0;
  while (i + 4 * kLanes <= dimension) {
    for (size_t chain = 0; chain < 4; chain++, i += kLanes) {
      add(chain, from_stored(query + i), from_stored(row + i));
    }
  }
  for (; i + kLanes <= dimension; i += kLanes) add(0, from_stored(query + i), from_stored(row + i));
  if (const size_t left = dimension - i) {
    add(1, from_last_few(query + i, left), from_last_few(row + i, left));
  }
  const float sum = total(sums[0] + sums[1] + (sums[2] + sums[3]));
  if (kMetric == Metric::kL2) return __builtin_sqrtf(sum);
  if (kMetric == Metric::kDot) return 0 - sum;
  const float norm = __builtin_sqrtf(total(squares[0] + squares[1] + (squares[2] + squares[3])));
  const float gap = 1 - sum / norm;
  return gap < 0 ? 0 : gap > 2 ? 2 : gap;
}

void widen(const uint16_t* halves, size_t count, float* out) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(out + i, from_halves(halves + i));
  const Floats rest = from_last_few(halves + i, count - i);
  for (size_t lane = 0; i + lane < count; lane++) out[i + lane] = rest[lane];
}

size_t least(const float* values, size_t count) {
  Floats low = load<Floats>(values);
  for (size_t i = kLanes; i < count; i += kLanes) {
    const Floats next = load<Floats>(values + i);
    low = next < low ? next : low;
  }
  low = splat(lowest(low));
  for (size_t first = 0; first < count; first += 64) {
    uint64_t found = 0;
    for (size_t i = first; i < smaller(count, first + 64); i += kLanes) {
      found |= uint64_t(at_most(load<Floats>(values + i), low)) << (i - first);
    }
    if (found) return first + __builtin_ctzll(found);
  }
  return 0;
}

Summary summarize(const float* estimates, const uint64_t* selected, size_t blocks) {
  Ints lane_bits;
  for (size_t lane = 0; lane < kLanes; lane++) lane_bits[lane] = 1 << lane;
  Floats low = splat(kInfinity), sums = {};
  for (size_t block = 0; block < blocks; block++) {
    Floats block_low = splat(kInfinity), block_sums = {};
    for (size_t row = 0; row < kBlockRows; row += kLanes, estimates += kLanes) {
      const auto counts = (lane_bits & int32_t(selected[block] >> row)) != 0;
      const Floats values = load<Floats>(estimates), kept = counts ? values : splat(kInfinity);
      block_low = kept < block_low ? kept : block_low, block_sums += counts ? values : Floats{};
    }
    low = block_low < low ? block_low : low, sums += block_sums;
  }
  return {lowest(low), total(sums)};
}

uint64_t within(const float* estimates, float bound) {
  uint64_t passed = 0;
  for (size_t first = 0; first < kBlockRows; first += kLanes) {
    passed |= uint64_t(at_most(load<Floats>(estimates + first), splat(bound))) << first;
  }
  return passed;
}

// An insertion with no branch: each lane takes the new value, clamped between its left neighbour
// and itself.
void keep_least(const float* estimates, uint64_t rows, float* sorted, size_t count) {
  for (; rows; rows &= rows - 1) {
    const Floats value = splat(estimates[__builtin_ctzll(rows)]);
    Floats before = splat(-kInfinity);
    for (size_t i = 0; i < count; i += kLanes) {
      const Floats own = load<Floats>(sorted + i), left = shifted_in(before, own);
      const Floats raised = value > left ? value : left;
      store(sorted + i, raised < own ? raised : own);
      before = own;
    }
  }
}

// A power of two comes from writing its exponent, fraction and all, into a float's bits.
float decayed_sum(const float* keys, const float* weights, size_t count, float start, float slope) {
  Floats sums[4] = {};
  for (size_t i = 0; i < count;) {
    for (size_t chain = 0; chain < 4; chain++, i += kLanes) {
      Floats exponent = (start - load<Floats>(keys + i)) * slope + 127;
      exponent = exponent < splat(127) ? exponent : splat(127);
      exponent = exponent > splat(1) ? exponent : Floats{};  // subnormal floats are slow
      const Floats power = (Floats) __builtin_convertvector(exponent * 0x1p23f, Ints);
      sums[chain] += load<Floats>(weights + i) * power;
    }
  }
  return total(sums[0] + sums[1] + (sums[2] + sums[3]));
}

constexpr size_t kTileRows = 4;
constexpr size_t kTileWidth = kTileVectors * kLanes;

// Four rows against a few columns of a panel. Past the last row, the last is repeated.
struct Tile {
  const float* rows[kTileRows];
  Floats sums[kTileRows][kTileVectors];

  Tile(const float* first, size_t left, size_t stride) {
    for (size_t r = 0; r < kTileRows; r++) rows[r] = first + smaller(r, left - 1) * stride;
  }

  __attribute__((always_inline)) void multiply(const float* columns, size_t dimension,
                                               const float* start) {
    for (size_t r = 0; r < kTileRows; r++) {
      for (size_t v = 0; v < kTileVectors; v++) sums[r][v] = load<Floats>(start + v * kLanes);
    }
    for (size_t axis = 0; axis < dimension; axis++, columns += kPanelWidth) {
      for (size_t v = 0; v < kTileVectors; v++) {
        const Floats column = load<Floats>(columns + v * kLanes);
        for (size_t r = 0; r < kTileRows; r++) sums[r][v] += rows[r][axis] * column;
      }
    }
  }
};

void nearest(const float* rows, size_t count, size_t stride, size_t dimension, const float* panels,
             const float* lifts, size_t panel_count, uint32_t* out) {
  Floats lanes;
  for (size_t lane = 0; lane < kLanes; lane++) lanes[lane] = lane;
  for (size_t row = 0; row < count; row += kTileRows) {
    Tile tile(rows + row * stride, count - row, stride);
    Floats best[kTileRows], where[kTileRows] = {};
    for (Floats& score : best) score = splat(-kInfinity);
    for (size_t column = 0; column < panel_count * kPanelWidth; column += kTileWidth) {
      const size_t within = column % kPanelWidth;
      tile.multiply(panels + (column - within) * dimension + within, dimension, lifts + column);
      for (size_t v = 0; v < kTileVectors; v++) {
        const Floats here = splat(int32_t(column + v * kLanes));
        for (size_t r = 0; r < kTileRows; r++) {
          const auto better = tile.sums[r][v] > best[r];
          where[r] = better ? here : where[r];
          best[r] = better ? tile.sums[r][v] : best[r];
        }
      }
    }
    for (size_t r = 0; r < smaller(kTileRows, count - row); r++) {
      const Floats top = splat(-lowest(-best[r]));
      out[row + r] = lowest(best[r] == top ? where[r] + lanes : splat(1e9f));
    }
  }
}

void screen(const float* rows, size_t count, size_t dimension, const float* panel,
            const float* weights, const float* biases, const float* limits, uint64_t* out) {
  const float zeros[kTileWidth] = {};
  for (size_t row = 0; row < count; row += kTileRows) {
    Tile tile(rows + row * dimension, count - row, dimension);
    uint64_t passed[kTileRows] = {};
    for (size_t column = 0; column < kPanelWidth; column += kTileWidth) {
      tile.multiply(panel + column, dimension, zeros);
      for (size_t r = 0; r < kTileRows; r++) {
        const size_t at = smaller(row + r, count - 1);
        for (size_t v = 0; v < kTileVectors; v++) {
          const size_t first = column + v * kLanes;
          const Floats score = biases[at] - weights[at] * tile.sums[r][v];
          passed[r] |= uint64_t(at_most(score, load<Floats>(limits + first))) << first;
        }
      }
    }
    for (size_t r = 0; r < smaller(kTileRows, count - row); r++) out[row + r] = passed[r];
  }
}

template <class Multiply>
constexpr Kernels table_of(const char* name, ScanBlock bytes, ScanBlock nibbles,
                           Multiply multiply) {
  using enum Metric;
  return {name,
          bytes,
          nibbles,
          multiply,
          fill_tables,
          {{distance<kCosine, float>, distance<kCosine, uint16_t>},
           {distance<kL2, float>, distance<kL2, uint16_t>},
           {distance<kDot, float>, distance<kDot, uint16_t>}},
          widen,
          least,
          summarize,
          within,
          keep_least,
          decayed_sum,
          nearest,
          screen};
}
