"""Prints the judge's record on one split of the labelled rows, and on the turns of any conversations among them."""

from __future__ import annotations

import json
import random
from collections import defaultdict

import data
import scores
from scores import Scored, Weights


def figures(answers: list[Scored], weights: Weights) -> list[str]:
    """AUROC, and the shares of the wrong answers and of the good ones that are sent back."""
    good, wrong = ([it.log_odds(weights) for it in answers if it.row.supported == label] for label in (True, False))
    wins = sum((a > b) + (a == b) / 2 for a in wrong for b in good)
    sent_back = [f"{sum(it > 0 for it in odds) / len(odds):.0%}" if odds else "" for odds in (wrong, good)]
    return [f"{wins / len(wrong) / len(good):.2f}" if good and wrong else "", *sent_back]


def main() -> None:
    parser = scores.arguments(__doc__)
    parser.add_argument("--split", choices=["calibration", "test"], default="test")
    parser.add_argument("--rows", type=int, default=120, help="the most to take from one public set")
    args = parser.parse_args()
    rows = [row for row in data.rows(args.data) if row.split == args.split and row.set != "records"]
    sets = defaultdict(list)
    for answer in scores.score(data.sample(rows, args.rows, random.Random(0)), args.work, args.examples):
        sets[answer.row.set].append(answer)
    weights = json.loads(scores.CALIBRATION.read_text(encoding="utf-8"))
    print("| Set | Wrong | Good | AUROC | Caught | False alarms | Lexical AUROC | Caught | False alarms |")
    print("|---" * 9 + "|")
    for name, answers in sorted(sets.items()):
        counts = [str(sum(it.row.supported == label for it in answers)) for label in (False, True)]
        print(
            "|",
            " | ".join([name, *counts, *figures(answers, weights["model"]), *figures(answers, weights["lexical"])]),
            "|",
        )


if __name__ == "__main__":
    main()
