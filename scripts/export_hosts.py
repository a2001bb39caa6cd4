"""Writes the models that the tests of hosts/ run into the folder named.

- smollm2.gguf: SmolLM2-135M-Instruct for llama.cpp, in Q8_0.
- mamba.gguf: a random recurrent model with the same tokenizer, whose cache cannot be cut.
- qwen2 and qwen3: random models in shards, each with the greedy tokens that transformers gives.

With a second argument of 360m, it writes only smollm2-360m.gguf, for the benchmarks.
"""

import json
import shutil
import sys
from pathlib import Path

import gguf
import numpy
import torch
import transformers
from hub import download
from safetensors.torch import load_file

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def read(snapshot: Path, name: str) -> dict:
    return json.loads((snapshot / name).read_text(encoding="utf-8"))


def add_tokenizer(writer: gguf.GGUFWriter, snapshot: Path) -> None:
    tokenizer, config = read(snapshot, "tokenizer.json"), read(snapshot, "config.json")
    texts = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(texts)
    writer.add_token_types([gguf.TokenType.CONTROL if id in special else gguf.TokenType.NORMAL for id in range(len(texts))])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read(snapshot, "tokenizer_config.json")["chat_template"])


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def interleaved(weight: numpy.ndarray, heads: int) -> numpy.ndarray:
    """transformers rotates the two halves of a head together, and llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).transpose(0, 2, 1, 3).reshape(weight.shape)


def write_llama(snapshot: Path, path: Path) -> None:
    config = read(snapshot, "config.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, snapshot)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(snapshot / "model.safetensors").items():
        weight, kind = tensor.float().numpy(), name.split(".")[-2]
        weight = interleaved(weight, heads[kind]) if kind in heads else weight
        name = names.get_name(name, try_suffixes=[".weight"])
        if weight.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weight, Q8_0), raw_dtype=Q8_0)
        else:
            writer.add_tensor(name, weight)
    finish(writer)


def write_mamba(snapshot: Path, path: Path) -> None:
    width, inner, state, rank, kernel = 32, 64, 16, 8, 4
    writer = gguf.GGUFWriter(path, "mamba")
    writer.add_context_length(1024)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_ssm_conv_kernel(kernel)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_sampling_temp(0.5)
    writer.add_sampling_top_k(7)
    add_tokenizer(writer, snapshot)
    shapes = {
        "token_embd.weight": (read(snapshot, "config.json")["vocab_size"], width),
        "output_norm.weight": (width,),
        "blk.0.attn_norm.weight": (width,),
        "blk.0.ssm_in.weight": (2 * inner, width),
        "blk.0.ssm_conv1d.weight": (inner, kernel),
        "blk.0.ssm_conv1d.bias": (inner,),
        "blk.0.ssm_x.weight": (rank + 2 * state, inner),
        "blk.0.ssm_dt.weight": (inner, rank),
        "blk.0.ssm_dt.bias": (inner,),
        "blk.0.ssm_d": (inner,),
        "blk.0.ssm_out.weight": (width, inner),
    }
    random = numpy.random.default_rng(1)
    for name, shape in shapes.items():
        writer.add_tensor(name, random.normal(0, 0.5, shape).astype("float32"))
    # The state decays slowly, so that a wrong history changes the tokens.
    writer.add_tensor("blk.0.ssm_a", numpy.full((inner, state), -0.02, "float32"))
    finish(writer)


def write_qwen(snapshot: Path, folder: Path) -> None:
    torch.manual_seed(1)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024}
    rope = {"rope_type": "default", "rope_theta": 500.0}
    # The rows are longer than the vocabulary, as in the real models.
    more = {"vocab_size": 49_200, "initializer_range": 0.3, "eos_token_id": 2, "rope_parameters": rope}
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(folder.name, **sizes, **heads, **more))
    model.save_pretrained(folder, max_shard_size="13MB")
    shutil.copyfile(snapshot / "tokenizer.json", folder / "tokenizer.json")
    transformers.AutoTokenizer.from_pretrained(snapshot).save_pretrained(folder)
    prompt = list(range(100, 700))
    padding = list(range(49_152, 49_200))
    tokens = model.eval().generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False, suppress_tokens=padding)
    (folder / "expected.json").write_text(json.dumps({"prompt": prompt, "tokens": tokens[0, len(prompt) :].tolist()}))


def main() -> None:
    target, snapshot = Path(sys.argv[1]), download("HuggingFaceTB/SmolLM2-135M-Instruct")
    target.mkdir(parents=True, exist_ok=True)
    if sys.argv[2:] == ["360m"]:
        return write_llama(download("HuggingFaceTB/SmolLM2-360M-Instruct"), target / "smollm2-360m.gguf")
    write_qwen(snapshot, target / "qwen2")
    write_qwen(snapshot, target / "qwen3")
    write_mamba(snapshot, target / "mamba.gguf")
    write_llama(snapshot, target / "smollm2.gguf")


main()
