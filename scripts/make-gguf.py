#!/usr/bin/env python3
"""Write a SmolLM2 model as a GGUF file, so that tests and benchmarks can run a real model in a real server.

pip install gguf huggingface_hub safetensors ml_dtypes
make-gguf.py smol.gguf [HuggingFaceTB/SmolLM2-360M-Instruct]
llama-server -m smol.gguf --host 127.0.0.1 --port 8080 -c 1024
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file


def main(target: str, model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
    config, tokenizer, chat = (
        json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(target, "llama")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])

    vocab = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(vocab, key=vocab.get))
    out.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(vocab))])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        weight = stored.astype(np.float32)
        # llama.cpp rotates neighbouring pairs; these weights are laid out for rotating halves.
        if count := heads.get(name.split(".")[-2]):
            weight = weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if renamed is None:
            sys.exit(f"error: GGUF has no name for the tensor {name}")
        out.add_tensor(renamed, weight if weight.ndim == 1 else weight.astype(np.float16))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
