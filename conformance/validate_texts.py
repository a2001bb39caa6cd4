"""Validates JSON texts against their schemas. The exit status is 1 if any is invalid.

Standard input is a list of { name, schema, texts }.
"""

import json
import sys

from jsonschema import validators


def fault_in(text: str, schema: object) -> str | None:
    try:
        value = json.loads(text)
    except ValueError as error:
        return str(error)
    schema = json.loads(schema) if isinstance(schema, str) else schema
    errors = validators.validator_for(schema)(schema).iter_errors(value)
    return next((error.message for error in errors), None)


faults = [
    f"{case['name']} gave {text[:200]!r}: {fault[:200]}"
    for case in json.load(sys.stdin)
    for text in case["texts"]
    if (fault := fault_in(text, case["schema"]))
]
print("".join(f"{fault}\n" for fault in faults), end="")
sys.exit(1 if faults else 0)
