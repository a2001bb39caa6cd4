"""Compares logitwise's distributions with those of transformers and llama.cpp, on real rows.

Prints a Markdown table. With --record, also rewrites the answers that the quick tests replay.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.modeling_outputs import CausalLMOutput

import beams
from llama_cpp import LlamaCpp

ROOT = Path(__file__).parent.parent
BOUND = 5e-5

ALL = {"do_sample": True, "top_k": 0}
TRANSFORMERS = [
    {}, {"do_sample": True}, {**ALL, "temperature": 0.7}, {**ALL, "top_k": 20, "temperature": 1.5},
    {**ALL, "top_p": 0.6}, {**ALL, "top_p": 0.95}, {**ALL, "min_p": 0.05}, {**ALL, "typical_p": 0.5},
    {**ALL, "typical_p": 0.9}, {**ALL, "epsilon_cutoff": 0.003}, {**ALL, "eta_cutoff": 0.02},
    {"do_sample": True, "repetition_penalty": 1.3}, {"do_sample": True, "no_repeat_ngram_size": 3},
    {"do_sample": True, "sequence_bias": [[[1171], -3.0], [[260, 2644], 4.0]], "repetition_penalty": 1.2},
    {"do_sample": True, "bad_words_ids": [[7042], [260, 1171]], "suppress_tokens": [1805]},
    {"do_sample": True, "temperature": 1.3, "top_p": 0.9, "min_p": 0.01, "typical_p": 0.95, "eta_cutoff": 0.002},
]
OFF = {"top_k": 0, "top_p": 1, "min_p": 0, "temperature": 1}
DRY = {"dry_multiplier": 0.8, "dry_sequence_breakers": []}
LLAMA_CPP = [
    {}, {"temperature": 0}, {**OFF, "temperature": 0.7}, {**OFF, "top_k": 20}, {**OFF, "top_p": 0.6},
    {**OFF, "top_p": 0.95}, {**OFF, "min_p": 0.3, "min_keep": 4}, {**OFF, "typical_p": 0.5}, {**OFF, "typical_p": 0.9},
    {**OFF, "top_n_sigma": 1}, {"xtc_probability": 1, "xtc_threshold": 0.05}, {"dynatemp_range": 0.6, "dynatemp_exponent": 1.5},
    {**OFF, "dynatemp_range": 0.5}, {"mirostat": 1}, {"mirostat": 2}, {"mirostat": 2, "mirostat_tau": 3, "temperature": 1.2},
    {"repeat_penalty": 1.3, "frequency_penalty": 0.2, "presence_penalty": 0.4, "repeat_last_n": 16},
    {"logit_bias": [[1171, -3], [2644, 4]], "repeat_penalty": 1.2}, {**DRY, "dry_base": 1.1},
    {**DRY, "dry_allowed_length": 1, "dry_penalty_last_n": 12}, {"samplers": ["temperature", "min_p", "top_k"], "temperature": 2},
    {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.3},
    {"samplers": ["top_k", "temperature", "adaptive_p"], "adaptive_target": 0.05, "adaptive_decay": 0.5},
]


class Replay(transformers.PreTrainedModel, transformers.GenerationMixin):
    """Always gives one row, so that `generate` runs its real processors on it."""

    def __init__(self, row: np.ndarray) -> None:
        super().__init__(transformers.PretrainedConfig(vocab_size=len(row)))
        self.row = torch.nn.Parameter(torch.tensor(row))

    def forward(self, input_ids: torch.Tensor, **_: object) -> CausalLMOutput:
        return CausalLMOutput(logits=self.row[None, None].clone())


def transformers_logits(request: dict, row: np.ndarray, prompt: list[int], output: list[int]) -> np.ndarray:
    options = {"max_new_tokens": 1, "use_cache": False, "output_scores": True, "return_dict_in_generate": True}
    result = Replay(row).generate(torch.tensor([prompt + output]), **options, **request)
    logits = result.scores[0][0].double().numpy()
    return logits if request.get("do_sample") else np.where(np.arange(len(row)) == int(result.sequences[0, -1]), 0, -np.inf)


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def write_lines(name: str, cases: list[dict]) -> None:
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (ROOT / "tests/expected" / name).write_text(f"[\n{lines}\n]\n")


def main() -> int:
    transformers.logging.set_verbosity_error()
    index = json.loads((ROOT / "fixtures/rows.json").read_text())
    rows = np.fromfile(ROOT / "fixtures/rows.f32", "<f4").reshape(-1, index["vocabSize"])
    homes = [("huggingface", TRANSFORMERS, transformers_logits), ("llama.cpp", LLAMA_CPP, LlamaCpp(Path(sys.prefix)).logits)]
    cases, theirs = [], []
    for dialect, requests, home in homes:
        for request in requests:
            for number, scene in enumerate(index["rows"]):
                output = list(scene["output"])
                theirs.append(softmax(home(request, rows[number], scene["prompt"], output)))
                cases.append({"params": {"dialect": dialect, **request}, "row": number, "prompt": scene["prompt"], "output": output})

    script = ["node", str(ROOT / "conformance/probabilities.js")]
    printed = subprocess.run(script, input=json.dumps(cases).encode(), stdout=subprocess.PIPE, check=True).stdout
    ours = np.frombuffer(printed, "<f4").reshape(len(cases), -1)
    distances = np.abs(ours - np.array(theirs)).sum(axis=1) / 2
    strays = ((ours > 1e-8) & (np.array(theirs) == 0) | (ours == 0) & (np.array(theirs) > 1e-8)).sum(axis=1)

    print(f"transformers {transformers.__version__}; the worst of {len(rows)} rows\n")
    print("| Dialect | Request | Total variation | Tokens kept by only one |\n|---|---|---|---|")
    for first in range(0, len(cases), len(rows)):
        params, span = dict(cases[first]["params"]), slice(first, first + len(rows))
        print(f"| {params.pop('dialect')} | `{json.dumps(params)}` | {distances[span].max():.0e} | {strays[span].max()} |")

    if "--record" in sys.argv:
        # The two rows with a history to penalise, wherever the answer is short enough to store.
        short = [(case, p) for case, p in zip(cases, theirs) if case["row"] < 2 and np.count_nonzero(p) <= 64]
        sparse = [{**case, "probabilities": {int(i): round(p[i], 8) for i in np.flatnonzero(p)}} for case, p in short]
        write_lines("conformance.json", sparse)
        write_lines("beams.json", beams.toy_cases())
        write_lines("beams-smollm2.json", beams.real_cases())
    return int((distances > BOUND).any())


if __name__ == "__main__":
    sys.exit(main())
