"""Compares ways to read a decision from a model's logits, in Python's transformers.

Usage: decision_methods.py BANKING20.json.gz HALF MODEL [letters] [EVERY_NTH]

The file has `options`, and under each half a list of `{ text, label }`. The texts are of BANKING77
(Casanueva, Temčinas, Gerz, Henderson and Vulić, 2020).
"""

import copy
import gzip
import json
import string
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).parent.parent / "scripts"))
from hub import download  # noqa: E402

QUESTION = "What is the customer asking about?"
ROTATIONS = 4

torch.set_grad_enabled(False)
data = json.loads(gzip.decompress(Path(sys.argv[1]).read_bytes()))
examples = data[sys.argv[2]][:: int(sys.argv[-1]) if sys.argv[-1].isdigit() else 1]
options: list[str] = data["options"]
snapshot = download(sys.argv[3])
has_encoder = transformers.AutoConfig.from_pretrained(snapshot).is_encoder_decoder
kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
model, tokenizer = kind.from_pretrained(snapshot, dtype="float32"), transformers.AutoTokenizer.from_pretrained(snapshot)


def ids_of(text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False)


def prompt_of(message: str) -> list[int]:
    if has_encoder:
        return tokenizer.encode(message)
    chat = [{"role": "user", "content": message}]
    return ids_of(tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False))


def reader(message_for: Callable[[str], str], answers: list[list[int]]) -> Callable[[str], list[torch.Tensor]]:
    """Returns a function that gives the log-probability of each token of each answer, after a text."""
    # All answers go in one pass, as the branches of a tree in which each token sees only its own past.
    nodes = sorted({tuple(answer[:end]) for answer in answers for end in range(len(answer))})
    sees = torch.tensor([[node[: len(other)] == other for other in nodes] for node in nodes])
    a, b = prompt_of(message_for("a")), prompt_of(message_for("1"))
    shared = next(at for at, (one, other) in enumerate(zip(a, b)) if one != other) - 1
    cache = None if has_encoder else model(torch.tensor([a[:shared]]), logits_to_keep=1).past_key_values

    def rows_after(prompt: list[int]) -> torch.Tensor:
        if has_encoder:
            hidden = model.encoder(torch.tensor([prompt])).last_hidden_state
            longest = max(map(len, nodes))
            leaves = [node for at, node in enumerate(nodes) if sees[:, at].sum() == 1]
            inputs = torch.tensor([[0, *leaf] + [0] * (longest - len(leaf)) for leaf in leaves])
            # One batch row holds the encoder's output, so its keys and values are computed once.
            past = model(encoder_outputs=(hidden,), decoder_input_ids=inputs[:1, :1]).past_key_values
            past.self_attention_cache = transformers.DynamicCache()
            past.cross_attention_cache.batch_repeat_interleave(len(leaves))
            logits = model(encoder_outputs=(hidden.expand(len(leaves), -1, -1),), decoder_input_ids=inputs, past_key_values=past).logits
            leaf_of = [next(at for at, leaf in enumerate(leaves) if leaf[: len(node)] == node) for node in nodes]
            return logits[leaf_of, [len(node) for node in nodes]]
        last = len(prompt) - 1
        mask = torch.ones(last + len(nodes), last + len(nodes), dtype=torch.bool).tril()
        mask[last:, last:] = sees
        ids = prompt[shared:] + [node[-1] for node in nodes[1:]]
        positions = [*range(shared, last), *(last + len(node) for node in nodes)]
        inputs = {"attention_mask": mask[None, None, shared:], "position_ids": torch.tensor([positions])}
        return model(torch.tensor([ids]), past_key_values=copy.deepcopy(cache), logits_to_keep=len(nodes), **inputs).logits[0]

    def read(text: str) -> list[torch.Tensor]:
        rows = rows_after(prompt_of(message_for(text))).log_softmax(-1)
        return [rows[[nodes.index(tuple(answer[:at])) for at in range(len(answer))], answer] for answer in answers]

    return read


def report(method: str, scores: torch.Tensor) -> None:
    """`scores` has a row for the empty text, and then one for each example."""
    labels = torch.tensor([example["label"] for example in examples])
    plain, divided = [100 * (rows.argmax(1) == labels).float().mean() for rows in (scores[1:], scores[1:] - scores[0])]
    print(f"| {method} | {plain:.1f} | {divided:.1f} |", flush=True)


def letters(rotation: int) -> torch.Tensor:
    shift = rotation * len(options) // ROTATIONS
    listing = "\n".join(f"{letter}. {option}" for letter, option in zip(string.ascii_uppercase, options[shift:] + options[:shift]))
    answers = [ids_of(letter) for letter in string.ascii_uppercase[: len(options)]]
    read = reader(lambda text: f"{QUESTION}\n{listing}\n\nText: {text}\n\nAnswer with one letter.", answers)
    return torch.tensor([[tokens.sum() for tokens in read(text)] for text in texts]).log_softmax(1).roll(shift, 1)


texts = ["", *(example["text"] for example in examples)]
print("| Method | Accuracy | Divided by the empty text's |\n|---|---|---|")
rotated = letters(0)
report("Letters", rotated)
if "letters" not in sys.argv:
    report(f"Letters, in {ROTATIONS} rotations", rotated + sum(letters(rotation) for rotation in range(1, ROTATIONS)))
    answers = [ids_of(option) + [tokenizer.eos_token_id] for option in options]
    listing = "\nOPTIONS:\n" + "\n".join(f"- {option}" for option in sorted(options))
    for name, suffix in [("not listed", ""), ("listed", listing)]:
        read = reader(lambda text: f"{text}\n\n{QUESTION}{suffix}", answers)
        logprobs = [read(text) for text in texts]
        for pooling, pool in [("with its end", torch.sum), ("without its end", lambda tokens: tokens[:-1].sum()), ("mean", torch.mean)]:
            report(f"Own text, {name}, {pooling}", torch.tensor([[pool(tokens) for tokens in row] for row in logprobs]))
