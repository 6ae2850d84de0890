"""Turns labelled answers into training examples: one context, with the claims of all answers that share it."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from data import Claim, Row, read_claims
from encoder import CLS, NO_CLAIM, SEP, SUPPORTED, UNSUPPORTED
from tokenizers import Tokenizer

# The tokens of claims in one example. Attention among more would cost more than reading the context again.
CLAIM_TOKENS = 600
# The tokens that one source document may take in an epoch, which sets each set's share of the training.
GROUP_TOKENS = {"ragtruth": 2400, "summedits": 1400, "factcheck": 2500, "quintd": 250, "wice": 120, "records": 70}


@dataclass(frozen=True)
class Target:
    """Says that the claim is of one of `classes`, or that of several claims at least one is unsupported."""

    claims: tuple[Claim, ...]
    classes: tuple[int, ...]
    # The words at fault, where they are known.
    wrong: tuple[str, ...] = field(default=(), compare=False)


@dataclass
class Example:
    """A context and claims as tokens. A tag is 1 for a token at fault, 0 for a sound one, and -1 if that is unknown."""

    set: str
    context: list[int]
    claims: list[list[int]] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)
    targets: list[tuple[range, tuple[int, ...]]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.context) + len(self.tags)

    def add(self, target: Target, tokenizer: Tokenizer) -> None:
        """Appends the target's claims."""
        self.targets.append((range(len(self.claims), len(self.claims) + len(target.claims)), target.classes))
        for lead, text in target.claims:
            ids = encode_claim(tokenizer, lead, text)
            offsets = tokenizer.encode(text, add_special_tokens=False).offsets
            spans = [(text.find(words), text.find(words) + len(words)) for words in target.wrong if words in text]
            is_known = UNSUPPORTED not in target.classes or (spans and len(target.claims) == 1)
            tags = [int(any(a < end and start < b for start, end in spans)) if is_known else -1 for a, b in offsets]
            self.claims.append(ids)
            self.tags += [-1] * (len(ids) - len(tags) - 1) + tags + [-1]


def encode_context(tokenizer: Tokenizer, text: str) -> list[int]:
    """The tokens of a context."""
    return [CLS, *tokenizer.encode(text, add_special_tokens=False).ids, SEP]


def encode_claim(tokenizer: Tokenizer, lead: str, text: str) -> list[int]:
    """The tokens of a claim. Its lead reads as the end of the premise."""
    before, own = (tokenizer.encode(part, add_special_tokens=False).ids for part in (lead, text))
    return [CLS, *before, *([SEP] if before else []), *own, SEP]


def claims_at_fault(row: Row, spans: list[list[int]]) -> list[int]:
    """Which of the claims at `spans` hold a part of the answer that is marked as unsupported."""
    found = set()
    for start, end in row.unsupported:
        shared = {at: row.text[max(start, a) : min(end, b)] for at, (a, b) in enumerate(spans)}
        # A mark may begin with the full stop of the sentence before it.
        worded = {at for at, text in shared.items() if any(map(str.isalnum, text))}
        found |= worded or {at for at, text in shared.items() if text}
    return sorted(found)


class Pool:
    """The targets of each source document, by context."""

    def __init__(self, answers: Iterable[tuple[Row, dict[str, Any]]], tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.groups: dict[tuple[str, str], dict[str, dict[Target, None]]] = defaultdict(lambda: defaultdict(dict))
        for row, inspected in answers:
            family = row.set.replace("modern", "ragtruth").split("_")[0]
            for context, target in _targets(row, inspected):
                self.groups[family, row.group][context][target] = None

    def epoch(self, seed: int) -> list[Example]:
        """All of our own answers and a fresh sample of the others, shuffled."""
        rng = random.Random(seed)
        examples = []
        for (family, _), contexts in self.groups.items():
            if family not in GROUP_TOKENS:
                examples += [it for context in contexts.items() for it in self._examples(family, *context, rng)]
                continue
            # A context that many answers share teaches the most for its cost.
            shared = sorted(contexts.items(), key=lambda context: -len(context[1]) * rng.uniform(0.3, 1))
            room = GROUP_TOKENS[family]
            for example in (it for context in shared for it in self._examples(family, *context, rng)):
                if rng.random() * len(example) < room:
                    examples.append(example)
                if (room := room - len(example)) <= 0:
                    break
        rng.shuffle(examples)
        return examples

    def _examples(self, family: str, context: str, targets: Iterable[Target], rng: random.Random) -> Iterator[Example]:
        sound = [target for target in targets if UNSUPPORTED not in target.classes]
        cleared = {target.claims[0] for target in sound}
        faulty = [
            Target(claims, target.classes, target.wrong)
            for target in targets
            if UNSUPPORTED in target.classes and (claims := tuple(c for c in target.claims if c not in cleared))
        ]
        rng.shuffle(sound)
        rng.shuffle(faulty)
        # Faults are rare in the public sets, so they are spread over the first examples, one for two sound claims.
        places = [(2 * at, target) for at, target in enumerate(faulty)] + list(enumerate(sound))
        ids = encode_context(self.tokenizer, context)
        example = Example(family, ids)
        for _, target in sorted(places, key=lambda place: place[0]):
            if len(example.tags) > CLAIM_TOKENS:
                yield example
                example = Example(family, ids)
            example.add(target, self.tokenizer)
        yield example


def _targets(row: Row, inspected: dict[str, Any]) -> Iterator[tuple[str, Target]]:
    claims = list(read_claims(inspected))
    faulty = claims_at_fault(row, [known["span"] for *_, known in claims])
    wrong = tuple(row.text[start:end].strip() for start, end in row.unsupported)
    if row.supported or row.is_exact:
        for at, (context, claim, known) in enumerate(claims):
            start, end = known["span"]
            if at in faulty:
                yield context, Target((claim,), (UNSUPPORTED,), wrong)
            elif row.set != "cases":
                yield context, Target((claim,), (SUPPORTED, NO_CLAIM))
            else:
                is_empty = any(a <= start + 2 and end - 2 <= b for a, b in row.no_claim)
                yield context, Target((claim,), (NO_CLAIM if is_empty else SUPPORTED,))
        return
    suspects = [claims[at] for at in faulty] or claims
    if 1 <= len(suspects) <= 3 and len({context for context, *_ in suspects}) == 1:
        yield suspects[0][0], Target(tuple(claim for _, claim, _ in suspects), (UNSUPPORTED,), wrong)
