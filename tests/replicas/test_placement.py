from collections import Counter

import numpy as np
import pytest

from nearkin.shards.placement import place


def nodes(count):
    return frozenset(f"node-{number}" for number in range(count))


@pytest.mark.parametrize("seed", range(20))
def test_no_node_of_three_has_half_of_a_handful_of_segments(seed):
    sizes = np.random.default_rng(seed).integers(500, 1000, 7).tolist()
    group = frozenset((f"{seed}-{number}", size) for number, size in enumerate(sizes))
    homes, loads = place(group, nodes(3)), Counter()
    for segment, size in group:
        loads[homes[segment]] += size
    assert max(loads.values()) <= sum(sizes) / 2


def test_few_segments_move_when_a_node_or_a_segment_comes():
    group = frozenset((str(number), 1000) for number in range(1000))
    before = place(group, nodes(10))
    assert sum(before[key] != home for key, home in place(group, nodes(11)).items()) < 130
    assert before.items() <= place(group | {("new", 10)}, nodes(10)).items()
