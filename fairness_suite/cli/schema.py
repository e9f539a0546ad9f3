"""`fairness-suite schema`: the JSON Schema of report.json."""

import argparse
import json

from fairness_suite.report.record import Report


def run(options: argparse.Namespace) -> int:
    schema = Report.model_json_schema(by_alias=True)
    schema["properties"]["schema"]["const"] = schema["properties"]["schema"]["default"]
    schema["required"] = ["schema", "decision", "advisory", "checks"]
    print(
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2)
    )
    return 0
