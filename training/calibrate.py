"""Fits the weights that turn a claim's features into odds, with the model's score and without, and writes them."""

from __future__ import annotations

import json
import random
from collections import Counter

import data
import edits
import scores
import torch
from scores import Scored, Weights
from torch.nn import functional

FALSE_ALARMS = 0.05
# At a lower rate, lexical grounding would pass even a number that the evidence lacks.
LEXICAL_FALSE_ALARMS = 0.12
# Each set's weight in the fit. Agents' answers matter most.
SHARES = {"cases": 8.0, "short_answers": 2.0, "modern_qa": 1.0, "modern_summary": 1.0, "modern_data2txt": 1.0}
OTHER_SHARE = 0.5
ROWS_PER_PUBLIC_SET = 150
# Divided by the number of answers.
PENALTY = 1.5
# Words alone can tell little about a long answer, so lexical grounding is fitted mostly to short ones.
LEXICAL_SHARES = SHARES | {"cases": 3.0, "short_answers": 8.0, "records": 2.0}


def fit(answers: list[Scored], names: list[str], set_shares: Weights) -> Weights:
    """A logistic regression on whole answers, whose odds are the sum of their claims' odds."""
    answers = [answer for answer in answers if answer.claims]
    table = torch.tensor([[claim["features"][name] for name in names] for it in answers for claim in it.claims])
    owners = torch.tensor([at for at, answer in enumerate(answers) for _ in answer.claims])
    labels = torch.tensor([float(not answer.row.supported) for answer in answers])
    # Both labels weigh the same in each set, so that no feature is rewarded for telling the sets apart.
    sizes = Counter((answer.row.set, answer.row.supported) for answer in answers)
    shares = torch.tensor(
        [set_shares.get(it.row.set, OTHER_SHARE) / sizes[it.row.set, it.row.supported] for it in answers]
    )
    weights = torch.zeros(len(names), requires_grad=True)
    is_penalised = torch.tensor([name not in {"bias", "claims", "scorer"} for name in names])
    optimizer = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        odds = torch.zeros(len(answers)).index_add(0, owners, (table @ weights).clamp(-30, 30).exp())
        losses = functional.binary_cross_entropy_with_logits(odds.log(), labels, reduction="none")
        total = losses @ shares / shares.sum() + PENALTY / len(answers) * weights[is_penalised].square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return dict(zip(names, weights.tolist(), strict=True))


def set_threshold(answers: list[Scored], weights: Weights, set_shares: Weights, rate: float) -> Weights:
    """Shifts `bias` and `claims` so that a score of 0.5 sends back this `rate` of good answers, of any length."""
    good = [answer for answer in answers if answer.row.supported and answer.claims]
    sizes = Counter(answer.row.set for answer in good)
    shares = torch.tensor([set_shares.get(answer.row.set, OTHER_SHARE) / sizes[answer.row.set] for answer in good])
    odds = torch.tensor([answer.log_odds(weights) for answer in good])
    lengths = torch.tensor([answer.claims[0]["features"]["claims"] for answer in good])

    def quantile_line(slope: float) -> tuple[float, float, float]:
        rest, order = (odds - slope * lengths).sort()
        level = rest[(shares[order].cumsum(0) < (1 - rate) * shares.sum()).sum()]
        pinball = torch.maximum((1 - rate) * (rest - level), rate * (level - rest)) @ shares[order]
        return pinball.item(), level.item(), slope

    _, level, slope = min(quantile_line(step / 20) for step in range(-30, 30))
    shifted = weights | {"bias": weights["bias"] - level, "claims": weights["claims"] - slope}
    return {name: round(value, 3) for name, value in shifted.items()}


def main() -> None:
    args = scores.arguments(__doc__).parse_args()
    rows = [row for row in data.rows(args.data) if row.split != "test"]
    held_out = [row for row in rows if row.split == "calibration" and row.set != "records"]
    held_out = data.sample(held_out, ROWS_PER_PUBLIC_SET, random.Random(0))
    with_model = scores.score(held_out, args.work, args.examples)
    names = list(next(answer for answer in with_model if answer.claims).claims[0]["features"])
    # Without the model, the rows that it was trained on serve as well as any.
    rows = data.sample(rows, 4 * ROWS_PER_PUBLIC_SET, random.Random(0))
    rows += [*edits.twins(rows, seed=0), *edits.off_topic(rows, seed=0)]
    inspected = zip(rows, data.inspect(args.examples / "windows", rows), strict=True)
    lexical = [Scored(row, [known for *_, known in data.read_claims(it)]) for row, it in inspected]
    without_model = fit(lexical, [name for name in names if name != "scorer"], LEXICAL_SHARES)
    calibration = {
        "lexical": set_threshold(lexical, without_model, LEXICAL_SHARES, LEXICAL_FALSE_ALARMS),
        "model": set_threshold(with_model, fit(with_model, names, SHARES), SHARES, FALSE_ALARMS),
    }
    scores.CALIBRATION.write_text(json.dumps(calibration, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
