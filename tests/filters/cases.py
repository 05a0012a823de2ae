"""Random documents and filters, from alphabets small enough that they often meet."""

PREFIX = "forty bytes is all that a posting keeps "
NUMBERS = [0, -0.0, 1, 1.0, 2, -1, 1.5, -1e-300, 1e300, 2**53, 2**53 + 1, 2.0**53, -(2**53) - 1]
NUMBERS += [2**63 - 1, 2**63 - 2, 2.0**63, -(2**63), -(2**63) + 1]
STRINGS = ["", "1", "a", "a\0", "b", "é", "\uffff", "😀", PREFIX, PREFIX[:-1], PREFIX[:-1] + "é"]
STRINGS += [PREFIX + ending for ending in ("a", "b", "c", "aa", "日本語", "a" * 300)]
NAMES = ["a"] * 5 + ["b"] * 3 + ["0", "1", "ключ"]
STEPS = ["a"] * 4 + ["b"] * 2 + ["0"] * 4 + ["1"] * 2 + ["00", "ключ"]
COMPARISONS = ["$gt", "$gte", "$lt", "$lte"]

# What Nearkin reads and MongoDB does not: names with dots, times with zones, and conditions on ids.
DOTTED_NAMES = ["a.a", "a.b", "a.b", "a.0", "0.a", "b.a", "a.a.a", "a.", ".", 'a."\\']
TIMES = ["2024-05-01T12:00:00Z", "2024-05-01t21:00:00+09:00", "2024-05-01 12:00:00.000z"]
TIMES += ["2024-05-01T17:00:00+09:00", "2024-05-01T09:00:00-05:00", "2024-05-02T00:15:00+12:45"]
TIMES += [f"2024-05-01T12:00:00.{digits}-00:00" for digits in ("5", "05", "0" * 30 + "1")]
TIMES += ["2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z", "2024-02-29T23:30:00-01:00"]
TIMES += ["0000-01-01T00:00:00+23:59", "1969-12-31T23:59:59.9Z", "9999-12-31T23:59:59-23:59"]
NOT_TIMES = ["2024-05-01", "2024-05-01T12:00:00", "2024-05-01T12:00Z", "2023-02-29T12:00:00Z"]
NOT_TIMES += ["2024-05-01T24:00:00Z", "2024-05-01T12:00:00+24:00", "2024-05-01T12:00:00Z\n"]
IDS = [0, 1, 2, 17, "0", "1", "10", "2", "33", "7", "", "01", "é", TIMES[0]]


def several(random, make, *arguments, least=0):
    return [make(random, *arguments) for _ in range(random.randint(least, 3))]


class Alphabet:
    def __init__(self, names, *more_scalars, is_mongodbs=False):
        self.names, self.is_mongodbs = names, is_mongodbs
        self.scalars = [NUMBERS, STRINGS, [True, False, 1, 1.0, 0], *more_scalars]

    def comparable(self, random):
        return random.choice(random.choice(self.scalars))

    def value(self, random, depth):
        shape = random.choice(["scalar", "null", "scalar"] + ["list", "list", "object"] * depth)
        if shape == "list":
            return several(random, self.value, depth - 1)
        if shape == "object":
            return self.document(random, depth - 1)
        return self.comparable(random) if shape == "scalar" else None

    def document(self, random, depth=3):
        return {random.choice(self.names): field for field in several(random, self.value, depth)}


LIKE_MONGODB = Alphabet(NAMES, is_mongodbs=True)
EVERYTHING = Alphabet(NAMES * 2 + DOTTED_NAMES, TIMES, TIMES + NOT_TIMES)


def parts_of(whole):
    yield whole
    if isinstance(whole, dict | list):
        for part in whole.values() if isinstance(whole, dict) else whole:
            yield from parts_of(part)


def condition_on_ids(random):
    one, some = random.choice(IDS), random.sample(IDS, random.randint(0, 4))
    choices = [{name: one} for name in ("$eq", "$ne")] + [{"$exists": random.random() < 0.5}]
    choices += [{name: some} for name in ("$in", "$nin", "$all")]
    choices += [{name: str(one)} for name in ("$prefix", *COMPARISONS)]
    return random.choice([one, {"$not": random.choice(choices)}, *choices])


class Filters:
    """Operands are often taken from the documents, since nested values rarely meet by chance."""

    def __init__(self, documents, alphabet):
        self.alphabet = alphabet
        self.parts = [part for whole in documents for part in parts_of(whole)]

    def operand(self, random):
        return (
            random.choice(self.parts) if random.random() < 0.5 else self.alphabet.value(random, 1)
        )

    def operators(self, random):
        chosen, names = {}, ["$eq", "$ne", "$in", "$nin", "$exists", "$not", *COMPARISONS]
        names += [] if self.alphabet.is_mongodbs else ["$all", "$prefix"]
        for _ in range(random.choice([1, 1, 1, 2])):
            name = random.choice(names)
            if name in COMPARISONS:
                chosen[name] = self.alphabet.comparable(random)
            elif name == "$exists":
                chosen[name] = random.choice([True, False])
            elif name == "$not":
                chosen[name] = {random.choice(COMPARISONS): self.alphabet.comparable(random)}
                chosen[name] |= {"$nin": several(random, self.operand)}
            elif name == "$prefix":
                text = random.choice(STRINGS + TIMES)
                chosen[name] = text[: random.choice([0, 1, 10, 39, 40, 41, 42, None])]
            elif name in ("$in", "$nin", "$all"):
                chosen[name] = several(random, self.operand)
            else:
                chosen[name] = self.operand(random)
        return chosen

    def draw(self, random, depth=2):
        shapes = ["operators"] * 7 + ["value"] * 2 + ["$and", "$or", "$not", "two"] * bool(depth)
        shape = random.choice(shapes + ([] if self.alphabet.is_mongodbs else ["$id"]))
        if shape == "$id":
            return {shape: condition_on_ids(random)}
        if shape in ("$and", "$or"):
            return {shape: several(random, self.draw, depth - 1, least=1)}
        if shape == "$not":
            return {shape: self.draw(random, depth - 1)}
        if shape == "two":
            return self.draw(random, depth - 1) | self.draw(random, depth - 1)
        steps = [random.choice(STEPS) for _ in range(random.choice([0, 0, 1, 1, 1, 2, 2, 3]))]
        path = ".".join([random.choice(self.alphabet.names), *steps])
        return {path: self.operand(random) if shape == "value" else self.operators(random)}


def draw_case(random, document_count, filter_count, alphabet=EVERYTHING):
    documents = [alphabet.document(random) for _ in range(document_count)]
    filters = Filters(documents, alphabet)
    return documents, [filters.draw(random) for _ in range(filter_count)]
