"""DeBERTa-v3 with low-rank adapters, reading one context and any number of claims in one pass.

The context attends to itself. A claim attends to itself and to the context, and has the positions that it would have
alone with it. So the context is paid for once, and no claim affects another. `remand-local` computes the same.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

BASE = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
REVISION = "8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8"
LAYERS, HEADS, WIDTH, BUCKETS, MAX_DISTANCE = 12, 12, 768, 256, 511
CLS, SEP = 1, 2
SUPPORTED, UNSUPPORTED, NO_CLAIM = range(3)

RANK = 16
# No gradient flows through the layers below this one, which saves a sixth of the time.
FIRST_ADAPTED = 3
PROJECTIONS = ("attention.self.query_proj", "attention.self.key_proj", "attention.self.value_proj")
LINEARS = (*PROJECTIONS, "attention.output.dense", "intermediate.dense", "output.dense")


def base_file(name: str) -> Path:
    """A file of the base model, downloaded once."""
    return Path(hf_hub_download(BASE, name, revision=REVISION))


def tokenizer() -> Tokenizer:
    """The base's tokenizer, which neither pads nor cuts, and reads `[SEP]` in a text as text."""
    loaded = Tokenizer.from_file(str(base_file("tokenizer.json")))
    loaded.no_padding()
    loaded.no_truncation()
    loaded.encode_special_tokens = True
    return loaded


class Encoder:
    """The frozen base in bf16, and the trained tensors in `adapter`."""

    def __init__(self) -> None:
        self.base = {name: tensor.bfloat16() for name, tensor in load_file(base_file("model.safetensors")).items()}
        self.adapter = self._new_adapter()
        distances = self._norm(self.base["deberta.encoder.rel_embeddings.weight"], "deberta.encoder.LayerNorm")
        # Distances are projected by the base alone, so this is done once.
        self.distances = [
            [_heads(self._frozen(distances, f"{_layer(index)}.{part}")).mT.contiguous() for part in PROJECTIONS[:2]]
            for index in range(LAYERS)
        ]

    def _new_adapter(self) -> dict[str, Tensor]:
        adapted = [f"{_layer(index)}.{part}" for index in range(FIRST_ADAPTED, LAYERS) for part in LINEARS]
        adapter = {}
        for name in [*adapted, "pooler.dense"]:
            outputs, inputs = self.base[f"{name}.weight"].shape
            adapter[f"{name}.lora_A.weight"] = torch.randn(RANK, inputs) / math.sqrt(inputs)
            adapter[f"{name}.lora_B.weight"] = torch.zeros(outputs, RANK)
        # The base's labels, entailment and not entailment, start off the first two classes.
        adapter["classifier.weight"] = functional.pad(self.base["classifier.weight"].float(), (0, 0, 0, 1)) / 2
        adapter["classifier.bias"] = functional.pad(self.base["classifier.bias"].float(), (0, 1))
        # Says which tokens are wrong. It only speeds up training, and is not shipped.
        adapter["tagger.weight"] = torch.zeros(1, WIDTH)
        adapter["tagger.bias"] = torch.full((1,), -2.0)
        return {name: tensor.requires_grad_() for name, tensor in adapter.items()}

    def __call__(self, context: Sequence[int], claims: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The class logits of each claim, and a logit for each token of the claims, end to end.

        The context and each claim start with `[CLS]`.
        """
        size = len(context)
        ids = torch.tensor([*context, *(token for claim in claims for token in claim)])
        lengths = torch.tensor([len(claim) for claim in claims])
        positions = torch.tensor([*range(size), *(at and size + at - 1 for c in claims for at in range(len(c)))])
        owners = torch.arange(len(claims)).repeat_interleave(lengths)
        visible = torch.cat([torch.ones(len(owners), size, dtype=torch.bool), owners[:, None] == owners], dim=1)
        visible[:, 0] = False
        mask = torch.zeros(visible.shape, dtype=torch.bfloat16).masked_fill(~visible, -1e4)
        within, across = _buckets(positions[:size], positions[:size]), _buckets(positions[size:], positions)

        hidden = self.base["deberta.embeddings.word_embeddings.weight"][ids]
        hidden = self._norm(hidden, "deberta.embeddings.LayerNorm")
        for index in range(LAYERS):
            name = _layer(index)
            queries, keys, values = (_heads(self._linear(hidden, f"{name}.{part}")) for part in PROJECTIONS)
            of_queries, of_keys = self.distances[index]
            scale = (3 * WIDTH / HEADS) ** -0.5
            queries = queries * scale
            tensors = queries, keys, values, queries @ of_keys, keys @ (of_queries * scale)
            mixed = _attend(tensors, slice(size, None), slice(None), across, mask)
            if index + 1 < LAYERS:
                mixed = torch.cat([_attend(tensors, slice(size), slice(size), within, None), mixed])
            else:
                hidden = hidden[size:]
            hidden = hidden + self._linear(mixed, f"{name}.attention.output.dense")
            hidden = self._norm(hidden, f"{name}.attention.output.LayerNorm")
            inner = functional.gelu(self._linear(hidden, f"{name}.intermediate.dense"))
            hidden = self._norm(hidden + self._linear(inner, f"{name}.output.dense"), f"{name}.output.LayerNorm")
        pooled = functional.gelu(self._linear(hidden[lengths.cumsum(0) - lengths], "pooler.dense"))
        return self._head(pooled, "classifier"), self._head(hidden, "tagger")[:, 0]

    def _frozen(self, inputs: Tensor, name: str) -> Tensor:
        return functional.linear(inputs, self.base[f"{name}.weight"], self.base[f"{name}.bias"])

    def _linear(self, inputs: Tensor, name: str) -> Tensor:
        outputs = self._frozen(inputs, name)
        if f"{name}.lora_A.weight" not in self.adapter:
            return outputs
        down, up = (self.adapter[f"{name}.lora_{side}.weight"].bfloat16() for side in "AB")
        return outputs.addmm_(inputs @ down.T, up.T)

    def _head(self, inputs: Tensor, name: str) -> Tensor:
        return functional.linear(inputs.float(), self.adapter[f"{name}.weight"], self.adapter[f"{name}.bias"])

    def _norm(self, inputs: Tensor, name: str) -> Tensor:
        return functional.layer_norm(inputs, (WIDTH,), self.base[f"{name}.weight"], self.base[f"{name}.bias"], 1e-7)


def _layer(index: int) -> str:
    return f"deberta.encoder.layer.{index}"


def _heads(rows: Tensor) -> Tensor:
    return rows.view(len(rows), HEADS, -1).transpose(0, 1).contiguous()


def _buckets(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """The row of the table of distances for each query and key, and the same transposed."""
    near = BUCKETS // 2
    distance = queries[:, None] - keys
    far = ((distance.abs().clamp(min=1) / near).log() / math.log(MAX_DISTANCE / near) * (near - 1)).ceil() + near
    bucket = torch.where(distance.abs() <= near, distance, far.long() * distance.sign())
    rows = (bucket + BUCKETS).clamp(0, 2 * BUCKETS - 1)
    return rows.expand(HEADS, -1, -1), rows.T.contiguous().expand(HEADS, -1, -1)


def _attend(
    tensors: tuple[Tensor, ...], rows: slice, columns: slice, buckets: tuple[Tensor, Tensor], mask: Tensor | None
) -> Tensor:
    queries, keys, values, query_terms, key_terms = tensors
    scores = query_terms[:, rows].gather(2, buckets[0]) + key_terms[:, columns].gather(2, buckets[1]).mT
    scores = torch.baddbmm(scores if mask is None else scores + mask, queries[:, rows], keys[:, columns].mT)
    return (scores.softmax(-1) @ values[:, columns]).transpose(0, 1).flatten(1)
