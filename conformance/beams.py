"""Records beam searches of Hugging Face transformers, on a toy model and on SmolLM2."""

import itertools
import random

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationMixin, PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODES = [True, False, "never"]


def toy_logit(salt: int, context: int, token: int) -> float:
    """The same hash as in tests/suite/beams.rs."""
    mixed = ((salt * 144 + context) * 12 + token) * 2654435761 % 2**32
    return ((mixed ^ mixed >> 15) * 2246822519 % 2**32 >> 12) / 262144


class ToyModel(PreTrainedModel, GenerationMixin):
    """Its logits depend on the last two tokens."""

    def __init__(self, salt: int) -> None:
        super().__init__(PretrainedConfig(vocab_size=12))
        table = [[toy_logit(salt, context, token) for token in range(12)] for context in range(144)]
        self.table = torch.nn.Parameter(torch.tensor(table))

    def forward(self, input_ids: torch.Tensor, attention_mask: object = None, **_: object) -> CausalLMOutput:
        return CausalLMOutput(logits=self.table[input_ids[:, -2] * 12 + input_ids[:, -1]][:, None])


def search(model: PreTrainedModel, prompt: list[int], params: dict) -> dict:
    ids = torch.tensor([prompt])
    result = model.generate(
        ids, attention_mask=torch.ones_like(ids), use_cache=not isinstance(model, ToyModel),
        pad_token_id=0, output_scores=True, return_dict_in_generate=True, **params,
    )
    lengths = (result.beam_indices >= 0).sum(dim=1).tolist()
    tokens = [row[len(prompt):][:length] for row, length in zip(result.sequences.tolist(), lengths)]
    params = {"dialect": "huggingface", **params}
    return {"params": params, "prompt": prompt, "tokens": tokens, "scores": result.sequences_scores.tolist()}


def toy_cases() -> list[dict]:
    extras = [
        {}, {"repetition_penalty": 1.4}, {"no_repeat_ngram_size": 2}, {"min_new_tokens": 4},
        {"eos_token_id": [1, 7]}, {"forced_eos_token_id": 1, "bad_words_ids": [[3], [4, 5]]},
    ]
    dice, cases = random.Random(1), []
    for salt, (mode, length_penalty, extra) in enumerate(itertools.product(MODES, [1.0, 2.0, -0.5], extras)):
        width = dice.choice([2, 3, 5])
        params = {
            "num_beams": width, "num_return_sequences": dice.randint(1, width), "early_stopping": mode,
            "length_penalty": length_penalty, "max_new_tokens": dice.choice([6, 14]), "eos_token_id": 1, **extra,
        }
        cases.append({"salt": salt, **search(ToyModel(salt), [dice.randrange(2, 12) for _ in range(3)], params)})
    return cases


def real_cases() -> list[dict]:
    model = AutoModelForCausalLM.from_pretrained(REAL_MODEL, dtype=torch.float32)
    text = "<|im_start|>user\nName one colour.<|im_end|>\n<|im_start|>assistant\n"
    prompt = AutoTokenizer.from_pretrained(REAL_MODEL)(text).input_ids
    shared = {"num_beams": 3, "num_return_sequences": 3, "max_new_tokens": 20, "eos_token_id": 2}
    extras = [{}, {"repetition_penalty": 1.2, "length_penalty": 0.5}, {"no_repeat_ngram_size": 2}]
    return [search(model, prompt, {**shared, "early_stopping": mode, **extra}) for mode, extra in zip(MODES, extras)]
