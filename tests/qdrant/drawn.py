"""Random payloads and Qdrant filters, from alphabets small enough that they often meet."""

LONG = "forty bytes is all that a posting keeps of a string"
INTEGERS = [0, 1, 2, -1, 7]
STRINGS = ["", "1", "red", "Red Fox", "the fox_hole, red", "foxes", "Straße é", LONG, LONG + "!"]
TIMES = ["2024-05-01T12:00:00Z", "2024-05-01T21:00:00+09:00", "2024-05-01 12:00:00", "2024-05-01"]
TIMES += ["2024-05-01T12:00", "2024-05-01 13:00:00.25+01", "2024-05-02T00:00:00+0230"]
TIMES += ["2024-05-01 12:00:00.5 UTC", "2024-04-30T23:59:59.999"]
SCALARS = [INTEGERS, INTEGERS, [1.0, 1.5, -0.5], STRINGS, STRINGS, [True, False], [None]]
SCALARS += [[*TIMES, "2024-05-01T12", "2024-02-30"]]
WORDS = ["red", "FOX red", "red fox", "fox hole", "fox", "é", "", "a string", "ox"]
KEYS = ["a", "b"] * 4 + ["a.b", "a[].b", "a[].a", "b[].a"] * 2
KEYS += ["a[]", "a[0]", "a[1].b", "a[][]", "a[0][1]", "a[].b[]", "a[].b[].a", "a.b.a", '"a.b"', "c"]


def several(random, make, least=0):
    return [make() for _ in range(random.randint(least, 3))]


def draw_payload(random, depth=3, is_tidy=False):
    """A tidy one has no float, no dot in a name, and no list within a list or null in one."""

    def value(depth, is_element=False):
        shape = random.choice(["scalar"] * 3 + ["list", "object"] * min(depth, 2))
        if shape == "list" and not (is_tidy and is_element):
            return several(random, lambda: value(depth - 1, is_element=True))
        if shape == "object":
            return draw_payload(random, depth - 1, is_tidy)
        scalar = random.choice(random.choice(SCALARS))
        is_untidy = type(scalar) is float or (is_element and scalar is None)
        return 1 if is_tidy and is_untidy else scalar

    names = ["a", "b"] if is_tidy else ["a", "a", "b", "b", "a.b"]
    return {random.choice(names): value(depth) for _ in range(random.randint(0, 3))}


def draw_filter(random, ids=(), vectors=(), depth=2):
    def condition():
        key = random.choice(KEYS)
        kinds = [lambda: {"key": key} | _of_field(random)] * 8
        kinds += [lambda: {random.choice(["is_empty", "is_null"]): {"key": key}}] * 2
        if ids:
            kinds.append(lambda: {"has_id": random.sample(ids, len(ids) // 2)})
        if vectors:
            kinds.append(lambda: {"has_vector": random.choice(vectors)})
        if depth:
            inner = draw_filter(random, ids, vectors, depth - 1)
            kinds += [lambda: inner, lambda: {"nested": {"key": key, "filter": inner}}]
        return random.choice(kinds)()

    drawn = {}
    for clause in random.sample(
        ["must", "should", "must_not", "min_should"], random.choice([1, 2])
    ):
        if clause == "min_should":
            conditions = [condition() for _ in range(4)]
            drawn[clause] = {"conditions": conditions, "min_count": random.randint(1, 3)}
        else:
            drawn[clause] = condition() if random.random() < 0.5 else several(random, condition)
    return drawn


def _of_field(random):
    def sides(values):
        chosen = random.sample(["gt", "gte", "lt", "lte"], random.randint(1, 2))
        return {side: random.choice(values) for side in chosen}

    some = random.sample(random.choice([INTEGERS, STRINGS]), random.randint(0, 3))
    return random.choice(
        [
            {"match": {"value": random.choice(random.choice([INTEGERS, STRINGS, [True, False]]))}},
            {"match": {random.choice(["any", "except"]): some}},
            {"match": {random.choice(["text", "text_any", "phrase"]): random.choice(WORDS)}},
            {"match": {random.choice(["prefix", "substring"]): random.choice(STRINGS)}},
            {"range": sides([*INTEGERS, 1.5])},
            {"range": sides([TIMES[0], TIMES[1], TIMES[2], TIMES[3], TIMES[8]])},
            {"values_count": sides([0, 1, 2])},
            {random.choice(["is_empty", "is_null"]): random.random() < 0.5},
        ]
    )
