"""Tags each word of an address as its number, street, town or postcode, from feature dicts.

    python examples/tag_addresses.py [MODEL]

The addresses are made up here. For your own data, change `addresses` and `features`.
"""

import random
import sys

from visionstruct import StructuredSVM
from visionstruct.problems import Chain

SYLLABLES = ["al", "bur", "den", "ford", "ham", "ley", "mar", "nor", "ston", "wick"]
STREET_ENDS = "Road", "Lane", "Street", "Way", "Hill", "Green"
TOWN_ENDS = "Hill", "Green", "Bay"


def addresses(count: int, seed: int) -> tuple[list[list[str]], list[list[str]]]:
    """Each one's words and tags. A tag starts with B at the start of a field, and else with I."""
    draw = random.Random(seed)

    def name() -> str:
        return "".join(draw.choices(SYLLABLES, k=3)).title()

    sentences, tags = [], []
    for _ in range(count):
        fields = {
            "NUMBER": [str(draw.randint(1, 2000))] * draw.randint(0, 1),
            "STREET": [name() for _ in range(draw.randint(1, 2))] + [draw.choice(STREET_ENDS)],
            "TOWN": [name(), *draw.choices(TOWN_ENDS, k=draw.randint(0, 1))],
            "POSTCODE": [str(draw.randint(1000, 9999))] * draw.randint(0, 1),
        }
        words = [(word, n, field) for field, own in fields.items() for n, word in enumerate(own)]
        sentences.append([word for word, _, _ in words])
        tags.append([f"{'I' if n else 'B'}-{field}" for _, n, field in words])
    return sentences, tags


def features(words: list[str]) -> list[dict[str, str | float]]:
    """A dict for each word. Text becomes part of a feature's name, and a number is its value."""
    padded = ["<start>", *words, "<end>"]
    return [
        {"word": word, "before": before, "after": after, "is number": word.isdigit()}
        for before, word, after in zip(padded, words, padded[2:], strict=False)
    ]


def main() -> None:
    (sentences, tags), (new, truths) = addresses(300, seed=0), addresses(200, seed=1)
    problem = Chain(forbidden=[("B-NUMBER", "I-STREET"), ("I-STREET", "I-TOWN")])
    svm = StructuredSVM(problem, verbose=True).fit(map(features, sentences), tags)
    print(f"Wrong tags in a new address: {abs(svm.score(map(features, new), truths)):.3f}")

    words = ["7", "Primrose", "Hill", "Camden", "Green", "1042"]
    print(*words)
    for found, score in svm.predict_top([features(words)], k=3)[0]:
        print(f"{score:6.2f}", *found)
    if len(sys.argv) > 1:
        svm.save(sys.argv[1])  # visionstruct.load reads it, with its features and tags


if __name__ == "__main__":
    main()
