"""Checks a JSON list of [definition, message] pairs. Usage: validate.py SCHEMA PAIRS"""

import json
import sys
from pathlib import Path

import jsonschema

schema = json.loads(Path(sys.argv[1]).read_text())
for definition, message in json.loads(sys.argv[2]):
    jsonschema.Draft202012Validator({**schema, "$ref": f"#/$defs/{definition}"}).validate(message)
