"""The JSON schema of a config, for editors. `make generated` writes it to config/schema.json."""

import json
from typing import Any

from causalgrid.config.study import Study


def study_schema() -> dict[str, Any]:
    schema = Study.model_json_schema()
    # The models also take a source's path alone, which pydantic cannot see.
    schema["$defs"]["Source"]["type"] = schema["$defs"]["ReadyPanel"]["type"] = ["object", "string"]
    return schema


if __name__ == "__main__":
    print(json.dumps(study_schema(), indent=1))
