"""Renders conversations with public chat templates in Python's transformers.

Usage: chat_templates.py OUTPUT.json. The templates are those that the package trl ships, and a few
from the Hugging Face hub.
"""

import importlib.util
import json
import re
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from transformers.utils.chat_template_utils import render_jinja_template

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
# trl lacks these families.
HUB_TEMPLATES = {
    "granite3_1": ("ibm-granite/granite-3.1-1b-a400m-instruct", "tokenizer_config.json"),
    "granite3_3": ("ibm-granite/granite-3.3-2b-instruct", "tokenizer_config.json"),
    "granite4": ("ibm-granite/granite-4.0-350m", "chat_template.jinja"),
}
# These are in a family's vocabulary, though its template never writes them.
UNWRITTEN_MARKERS = {
    "lfm2": ["<|tool_call_start|>", "<|tool_call_end|>"],
    "phi": ["<|system|>", "<|user|>", "<|tool_call|>", "<|/tool_call|>"],
    "gptoss": ["<|constrain|>"],
}
MARKER = re.compile(r"<\|[\w/\"]+\|?>|<\w+\|>|<｜[^｜]+｜>|</?(?:think|tool_call|tool_response)>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]")


def user(text: str) -> dict:
    return {"role": "user", "content": text}


def assistant(text: str) -> dict:
    return {"role": "assistant", "content": text}


def calling(*arguments: dict) -> list[dict]:
    """An assistant's calls of `weather`, and their results."""
    ids = [f"abcdefgh{index}" for index in range(len(arguments))]
    calls = [
        {"id": id, "type": "function", "function": {"name": "weather", "arguments": values}}
        for id, values in zip(ids, arguments)
    ]
    results = [{"role": "tool", "content": f"Sunny, {id[-1]}7°", "tool_call_id": id, "name": "weather"} for id in ids]
    return [{**assistant(""), "tool_calls": calls}, *results]


def tool(properties: dict) -> dict:
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    function = {"name": "weather", "description": "Looks outside & tells <all>", "parameters": parameters}
    return {"type": "function", "function": function}


CITY = {"city": {"type": "string", "description": "Where, in the user's words"}}
RICH = {
    **CITY,
    "days": {"type": "array", "items": {"type": "number", "minimum": 0.00001}, "description": "Which"},
    "unit": {"anyOf": [{"type": "string", "enum": ["°C", "°F"]}, {"type": "null"}], "default": None},
    "note": {"type": ["string", "null"]},
    "place": {"type": "object", "properties": {"is_high": {"type": "boolean"}}},
}
SYSTEM = {"role": "system", "content": "Be brief."}
QUESTION = user('Is it "warm" in Zürich? 1 < 2\n\tThanks 😀')
NESTED = {"city": "Zürich's \"lake\"", "days": [1, 2.5], "unit": None, "place": {"is_high": True}}
CASES = {
    "one question": {"messages": [QUESTION]},
    "a system message": {"messages": [SYSTEM, QUESTION]},
    "three turns": {"messages": [user("Hi"), assistant("Hello!"), QUESTION]},
    "no thinking": {"messages": [QUESTION], "variables": {"enable_thinking": False}},
    "thinking": {"messages": [QUESTION], "variables": {"enable_thinking": True}},
    "a tool": {"messages": [QUESTION], "tools": [tool(CITY)]},
    "a rich tool": {"messages": [SYSTEM, QUESTION], "tools": [tool(RICH)]},
    "a call": {"messages": [QUESTION, *calling({"city": "Oslo"})], "tools": [tool(CITY)]},
    "a nested call": {"messages": [QUESTION, *calling(NESTED)], "tools": [tool(RICH)]},
    "two calls": {"messages": [QUESTION, *calling({"city": "Oslo"}, {"city": "Lima"})], "tools": [tool(CITY)]},
}


def whole_prompt(source: str, case: dict) -> str | None:
    """Python's prompt, or None where the template fails or leaves something out."""
    try:
        [prompt], _ = render_jinja_template(
            [case["messages"]],
            tools=case.get("tools"),
            chat_template=source,
            add_generation_prompt=True,
            **SPECIAL_TOKENS,
            **case.get("variables", {}),
        )
    except Exception:
        return None
    written = json.dumps(case, ensure_ascii=False)
    words = ["Be brief", "warm", "Hello!", "Looks outside", "Oslo", "Lima", "lake", "Sunny, 0", "Sunny, 1"]
    return prompt if all(word in prompt for word in words if word in written) else None


def sources() -> dict[str, str]:
    folder = Path(importlib.util.find_spec("trl").submodule_search_locations[0]) / "chat_templates"
    paths = [path for path in sorted(folder.glob("*.jinja")) if "training" not in path.stem]
    found = {path.stem: path.read_text(encoding="utf-8") for path in paths}
    for name, (model, file) in HUB_TEMPLATES.items():
        text = Path(hf_hub_download(model, file)).read_text(encoding="utf-8")
        found[name] = json.loads(text)["chat_template"] if file.endswith(".json") else text
    return found


def main() -> None:
    templates = {}
    for stem, source in sources().items():
        unwritten = [marker for name, markers in UNWRITTEN_MARKERS.items() if name in stem for marker in markers]
        templates[stem] = {
            "source": source,
            "markers": sorted({*MARKER.findall(source), *unwritten, *SPECIAL_TOKENS.values()}),
            "prompts": {name: whole_prompt(source, case) for name, case in CASES.items()},
        }
    result = {"special_tokens": SPECIAL_TOKENS, "cases": CASES, "templates": templates}
    Path(sys.argv[1]).write_text(json.dumps(result), encoding="utf-8")


main()
