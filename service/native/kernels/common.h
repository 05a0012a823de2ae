// The kernels that are the same on every instruction set, written once over the vector types.
//
// Included inside an unnamed namespace, after the file has defined:
//   kTileVectors           vectors of sums per row that fit the registers, for four rows
//   from_bytes, to_bytes   kLanes signed bytes to floats; integers, clamped, to bytes plus 128
//   add_products           adds to each lane its four unsigned bytes times four signed weights
//   from_halves            kLanes half floats to floats
//   total, lowest          across the lanes
//   at_most                a bit per lane where a <= b
//   shifted_in             the last lane of a, then all but the last of b
#pragma once

inline Ints lane_numbers() {
  Ints numbers;
  for (size_t lane = 0; lane < kLanes; lane++) numbers[lane] = lane;
  return numbers;
}

// Prefetches a block's corrections at once, and then its codes, in a step for each code byte.
struct Prefetcher {
  Prefetcher() = default;
  explicit Prefetcher(Block ahead) : at(ahead.bytes + 4 * ahead.rows + 63), stride(ahead.rows) {
    for (size_t line = 0; line <= 4; line++) __builtin_prefetch(ahead.bytes + line * stride);
  }
  void step() { __builtin_prefetch(at), at += stride; }

  const uint8_t* at;
  size_t stride;
};

// Turns a block's table sums into estimates.
inline Summary finish(const Scan& scan, Block block, const Floats* sums, float* estimates) {
  Floats low = splat(kInfinity), sum = {};
#pragma GCC unroll 4
  for (size_t i = 0; i < kBlockRows / kLanes; i++) {
    const Ints correction = load<Ints>(block.bytes + 4 * kLanes * i);
    const Floats offset = (Floats)(correction & int32_t(~kScaleMask));
    const Floats scale =
        (Floats)(((correction & int32_t(kScaleMask)) << kScaleShift) + int32_t(kSmallestScaleBits));
    const Floats estimate = offset + block.base - scale * (sums[i] * scan.step + scan.bias);
    const auto is_row = lane_numbers() + int32_t(kLanes * i) < int32_t(block.rows);
    const Floats padded = is_row ? estimate : splat(kInfinity);
    store(estimates + kLanes * i, padded);
    low = padded < low ? padded : low, sum += is_row ? estimate : Floats{};
  }
  return {lowest(low), total(sum)};
}

// A scan that takes one block at a time. sum_block steps the prefetcher once for each code byte.
template <auto sum_block>
void scan_blocks(const Scan& scan, const Block* blocks, size_t count, const Block* ahead,
                 float* estimates, Summary* summaries) {
  for (size_t b = 0; b < count; b++) {
    Prefetcher prefetcher(ahead[b]);
    Floats sums[kBlockRows / kLanes] = {};
    sum_block(scan, blocks[b].bytes + 4 * blocks[b].rows, blocks[b].rows, prefetcher, sums);
    summaries[b] = finish(scan, blocks[b], sums, estimates + b * kBlockRows);
  }
}

template <size_t kVectors>
void fill_entries(const int8_t* weights, int shift, size_t quads, Ints start,
                  const uint8_t* codebooks, size_t entries, uint8_t* table) {
  Ints sums[kVectors];
#pragma GCC unroll 8
  for (Ints& sum : sums) sum = start;
  for (size_t quad = 0; quad < quads; quad++, weights += 4, codebooks += 4 * entries) {
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; v++) {
      sums[v] = add_products(sums[v], load<Ints>(codebooks + 4 * kLanes * v), weights);
    }
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; v++) to_bytes(sums[v] >> shift, table + v * kLanes);
}

void fill_tables(const int8_t* weights, int shift, const uint32_t* bounds, size_t slices,
                 const uint8_t* codebooks, size_t entries, uint8_t* tables) {
  for (size_t slice = 0; slice < slices; slice++, tables += entries) {
    const size_t quads = bounds[slice + 1] - bounds[slice];
    Ints excess = {};  // from the 128 added to the codebooks
    for (size_t quad = 0; quad < quads; quad++) {
      excess = add_products(excess, int32_t(0x80808080) - Ints{}, weights + 4 * quad);
    }
    const Ints start = (1 << (shift - 1)) - excess;  // which rounds
    if (entries == 16)
      fill_entries<16 / kLanes>(weights, shift, quads, start, codebooks, 16, tables);
    for (size_t entry = 0; entries == 256 && entry < 256; entry += 8 * kLanes) {
      fill_entries<8>(weights, shift, quads, start, codebooks + 4 * entry, 256, tables + entry);
    }
    weights += 4 * quads, codebooks += 4 * quads * entries;
  }
}

float dot_bytes(const float* values, const int8_t* bytes, size_t count) {
  Floats sums[4] = {};
  size_t i = 0;
  while (i + 4 * kLanes <= count) {
    for (size_t chain = 0; chain < 4; chain++, i += kLanes) {
      sums[chain] += load<Floats>(values + i) * from_bytes(bytes + i);
    }
  }
  for (; i < count; i += kLanes) sums[0] += load<Floats>(values + i) * from_bytes(bytes + i);
  return total(sums[0] + sums[1] + (sums[2] + sums[3]));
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
float distance(const float* query, const void* stored, size_t dimension, const void* ahead) {
  const Stored* row = static_cast<const Stored*>(stored);
  Floats sums[4] = {}, squares[4] = {};
  auto add = [&](size_t chain, Floats q, Floats x) {
    sums[chain] += kMetric == Metric::kL2 ? (q - x) * (q - x) : q * x;
    if (kMetric == Metric::kCosine) squares[chain] += x * x;
  };
  const Stored* later = static_cast<const Stored*>(ahead);
  constexpr size_t kLine = 64 / sizeof(Stored);
  size_t i = 0;
  while (i + 4 * kLanes <= dimension) {
    for (size_t at = 0; at < 4 * kLanes; at += kLine) __builtin_prefetch(later + i + at);
    for (size_t chain = 0; chain < 4; chain++, i += kLanes) {
      add(chain, from_stored(query + i), from_stored(row + i));
    }
  }
  for (size_t at = i; at < dimension; at += kLine) __builtin_prefetch(later + at);
  __builtin_prefetch(later + dimension - 1);
  for (; i + kLanes <= dimension; i += kLanes) add(0, from_stored(query + i), from_stored(row + i));
  if (const size_t left = dimension - i) {
    add(1, from_last_few(query + i, left), from_last_few(row + i, left));
  }
  const float sum = total(sums[0] + sums[1] + (sums[2] + sums[3]));
  if (kMetric == Metric::kL2) return __builtin_sqrtf(sum);
  if (kMetric == Metric::kDot) return 0 - sum;
  const float norm = __builtin_sqrtf(total(squares[0] + squares[1] + (squares[2] + squares[3])));
  const float gap = norm == 0 ? 1 : 1 - sum / norm;  // a zero row is at right angles to any query
  return gap < 0 ? 0 : gap > 2 ? 2 : gap;
}

float dot(const float* a, const float* b, size_t count) {
  return -distance<Metric::kDot, float>(a, b, count, b);
}

void standardize(const float* values, const float* mean, float scale, float limit, size_t count,
                 float* out) {
  for (size_t i = 0; i < count; i++) {
    const float value = (values[i] - mean[i]) * scale, raised = value > -limit ? value : -limit;
    out[i] = raised < limit ? raised : limit;
  }
}

float round_to_words(const float* values, const float* scales, size_t count, int16_t* out) {
  Floats squares = {};
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats scaled = load<Floats>(values + i) * load<Floats>(scales + i);
    squares += scaled * scaled;
  }
  float square = total(squares);
  for (; i < count; i++) square += values[i] * scales[i] * (values[i] * scales[i]);
  const float unit = __builtin_sqrtf(square > 1e-30f ? square : 1e-30f) / 32000, inverse = 1 / unit;
  for (i = 0; i < count; i++) out[i] = int32_t(values[i] * scales[i] * inverse + 32768.5f) - 32768;
  return unit;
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

Popped pop_least(float* keys, float* minima, size_t blocks) {
  const size_t block = least(minima, blocks);
  const float key = minima[block];
  if (!(key < kInfinity)) return {0, kInfinity};
  keys += block * kBlockRows;
  Floats low = splat(kInfinity);
  uint64_t found = 0;
  for (size_t i = 0; i < kBlockRows; i += kLanes) {
    found |= uint64_t(at_most(load<Floats>(keys + i), splat(key))) << i;
  }
  const int32_t slot = __builtin_ctzll(found);
  for (size_t i = 0; i < kBlockRows; i += kLanes) {
    const Floats left =
        lane_numbers() + int32_t(i) == slot ? splat(kInfinity) : load<Floats>(keys + i);
    store(keys + i, left);
    low = left < low ? left : low;
  }
  minima[block] = lowest(low);
  return {uint32_t(block * kBlockRows + slot), key};
}

Summary summarize(const float* estimates) {
  Floats low = splat(kInfinity), sum = {};
  for (size_t i = 0; i < kBlockRows; i += kLanes) {
    const Floats some = load<Floats>(estimates + i);
    low = some < low ? some : low, sum += some < kInfinity ? some : Floats{};
  }
  return {lowest(low), total(sum)};
}

void count_less(float* keys, size_t count, int32_t* out) {
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats own = load<Floats>(keys + i);
    store(keys + i, own < kInfinity ? own : splat(kInfinity));
  }
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats own = load<Floats>(keys + i);
    Ints less = {};
#pragma GCC unroll 4
    for (size_t other = 0; other < count; other++) less = keys[other] < own ? less + 1 : less;
    store(out + i, less);
  }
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
inline Floats inserted(Floats value, Floats before, Floats own) {
  const Floats left = shifted_in(before, own), raised = value > left ? value : left;
  return raised < own ? raised : own;
}

void keep_least(const float* estimates, uint64_t rows, float* sorted, size_t count) {
  if (count == kLanes) {  // in a register
    Floats own = load<Floats>(sorted);
    for (; rows; rows &= rows - 1) {
      own = inserted(splat(estimates[__builtin_ctzll(rows)]), splat(-kInfinity), own);
    }
    return store(sorted, own);
  }
  for (; rows; rows &= rows - 1) {
    const Floats value = splat(estimates[__builtin_ctzll(rows)]);
    Floats before = splat(-kInfinity);
    for (size_t i = 0; i < count; i += kLanes) {
      const Floats own = load<Floats>(sorted + i);
      store(sorted + i, inserted(value, before, own));
      before = own;
    }
  }
}

// A power of two comes from writing its exponent, fraction and all, into a float's bits.
float decayed_sum(const float* keys, size_t count, float start, float slope) {
  Floats sums[4] = {};
  for (size_t i = 0; i < count;) {
    for (size_t chain = 0; chain < 4; chain++, i += kLanes) {
      Floats exponent = (start - load<Floats>(keys + i)) * slope + 127;
      exponent = exponent < splat(127) ? exponent : splat(127);
      exponent = exponent > splat(1) ? exponent : Floats{};  // subnormal floats are slow
      const Floats power = (Floats) __builtin_convertvector(exponent * 0x1p23f, Ints);
      sums[chain] += power;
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
constexpr Kernels table_of(const char* name, ScanBlocks bytes, ScanBlocks nibbles,
                           Multiply multiply) {
  using enum Metric;
  return {name,
          bytes,
          nibbles,
          multiply,
          fill_tables,
          dot,
          standardize,
          round_to_words,
          dot_bytes,
          {{distance<kCosine, float>, distance<kCosine, uint16_t>},
           {distance<kL2, float>, distance<kL2, uint16_t>},
           {distance<kDot, float>, distance<kDot, uint16_t>}},
          widen,
          least,
          pop_least,
          summarize,
          count_less,
          within,
          keep_least,
          decayed_sum,
          nearest,
          screen};
}
