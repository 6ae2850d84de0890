"""Scores lists of `[premise, hypothesis]` pairs with PyTorch in f32: `models_torch.py MODEL`"""

import json
import sys

import torch
from transformers import AutoModelForSequenceClassification, PreTrainedTokenizerFast

torch.set_num_threads(1)
# The model's tokenizer.json as it stands. AutoTokenizer swaps DeBERTa's normalizer.
tokenizer = PreTrainedTokenizerFast.from_pretrained(sys.argv[1])
model = AutoModelForSequenceClassification.from_pretrained(sys.argv[1]).float().eval()
index = {label.lower(): at for at, label in model.config.id2label.items()}
order = [index[label] for label in ("entailment", "neutral", "contradiction")]

for line in sys.stdin:
    premises, claims = zip(*json.loads(line), strict=True)
    with torch.inference_mode():
        logits = model(**tokenizer(list(premises), list(claims), padding=True, return_tensors="pt")).logits
    print(json.dumps(logits.softmax(-1)[:, order].tolist()), flush=True)
