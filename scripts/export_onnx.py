"""Exports a model for transformers.js. Usage: export_onnx.py smollm2|smollm2-360m|smolvlm FOLDER."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers
from hub import download

HEAD_SIZE = 64


def export_decoder(source: Path, target: Path, *extra_options: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-i", source, "-c", scratch, "-o", scratch, "-p", "fp32", "-e", "cpu"]
        options += ["--extra_options", "hf_token=false", *extra_options]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)
        model = onnx.load(Path(scratch) / "model.onnx")
    # transformers.js cannot size the empty cache while this dimension is symbolic.
    for value in [*model.graph.input, *model.graph.output]:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param == "kv_cache_dim":
                dimension.dim_value = HEAD_SIZE
    onnx.save(model, target)


class Vision(torch.nn.Module):
    """SmolVLM's encoder for whole tiles, which is all that its processor makes."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.vision, self.connector = model.vision_model, model.connector

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        embeddings = self.vision.embeddings
        patches = embeddings.patch_embedding(pixel_values.flatten(0, 1)).flatten(2).transpose(1, 2)
        hidden = self.vision.encoder(patches + embeddings.position_embedding.weight).last_hidden_state
        return self.connector(self.vision.post_layernorm(hidden))


def export_smolvlm(snapshot: Path, graphs: Path) -> None:
    whole = transformers.AutoModelForImageTextToText.from_pretrained(snapshot, dtype="float32", attn_implementation="eager")
    parts = [
        ("vision_encoder", Vision(whole.model), torch.zeros(1, 2, 3, 512, 512), "pixel_values", "image_features"),
        ("embed_tokens", whole.model.text_model.embed_tokens, torch.zeros(1, 2, dtype=torch.int64), "input_ids", "inputs_embeds"),
    ]
    for name, module, example, input, output in parts:
        names = {"input_names": [input], "output_names": [output], "dynamic_axes": {input: [0, 1], output: [0, 1]}}
        torch.onnx.export(module.eval(), (example,), graphs / f"{name}.onnx", dynamo=False, **names)
    llama = transformers.LlamaForCausalLM(whole.config.text_config)
    llama.model, llama.lm_head = whole.model.text_model, whole.lm_head
    with tempfile.TemporaryDirectory() as scratch:
        llama.save_pretrained(scratch)
        transformers.AutoTokenizer.from_pretrained(snapshot).save_pretrained(scratch)
        export_decoder(Path(scratch), graphs / "decoder_model_merged.onnx", "exclude_embeds=true")


def main() -> None:
    name, target = sys.argv[1], Path(sys.argv[2])
    (target / "onnx").mkdir(parents=True, exist_ok=True)
    if name == "smolvlm":
        more_files = ["preprocessor_config.json", "processor_config.json", "chat_template.json"]
        snapshot = download("HuggingFaceTB/SmolVLM-256M-Instruct", *more_files)
        export_smolvlm(snapshot, target / "onnx")
    else:
        size = "360M" if name == "smollm2-360m" else "135M"
        snapshot = download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", "special_tokens_map.json")
        export_decoder(snapshot, target / "onnx/model.onnx")
    # The configs come last, and so show that the export is whole.
    for file in snapshot.glob("*.json"):
        shutil.copyfile(file, target / file.name)


main()
