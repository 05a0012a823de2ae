#include "search/occupied_lists.h"

namespace nearkin {
namespace {

// Entries are marked in runs of this many, which is much quicker than finding each one's list.
constexpr size_t kRunEntries = 8;

void flag_lists(const Selection& selection, std::vector<uint8_t>& flags) {
  const DenseField& field = selection.segment->dense;
  const Codes& codes = *field.codes;
  std::vector<uint8_t> runs(codes.size() / kRunEntries + 1);
  selection.for_each_chunk([&](std::span<const uint32_t> positions) {
    uint32_t entries[64];
    for (size_t i = 0; i < positions.size(); i++) entries[i] = field.slot(positions[i]);
    codes.to_entries({entries, positions.size()});
    for (size_t i = 0; i < positions.size(); i++) runs[entries[i] / kRunEntries] = 1;
  });
  for (size_t list = 0; list < flags.size(); list++) {
    const size_t start = codes.start(list), end = codes.start(list + 1);
    const size_t first = start / kRunEntries;
    if (start < end && std::memchr(&runs[first], 1, (end - 1) / kRunEntries + 1 - first)) {
      flags[list] = 1;
    }
  }
}

}  // namespace

OccupiedLists::OccupiedLists(const Model& model, const std::vector<Selection>& selections,
                             std::span<const uint32_t> numbers)
    : flags(model.lists()) {
  for (const uint32_t number : numbers) flag_lists(selections[number], flags);
  for (const uint32_t number : numbers) {
    const Codes& codes = *selections[number].codes;
    for (size_t list = 0; list < flags.size(); list++) {
      entries += flags[list] * (codes.start(list + 1) - codes.start(list));
    }
  }
}

}  // namespace nearkin
