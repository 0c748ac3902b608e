import json
from dataclasses import dataclass
from tempfile import TemporaryFile

from abreast.cases import keys, parsing
from abreast.cases.models import Layout, SetOptions
from abreast.cases.set_files import parse_set_file


@dataclass
class ParsedSet:
    layout: Layout
    rows: list
    case_keys: list
    cluster_keys: list

    def parse_cases(self, *prompts, system_template=""):
        return [parsing.parse_case(self.layout, row, prompts, system_template) for row in self.rows]


def parse_set(content, name=None, **options):
    """Parse `content`, which is the text of a CSV file, or one or more JSON Lines records."""
    if not isinstance(content, str):
        records = content if isinstance(content, list) else [content]
        content, name = "\n".join(map(json.dumps, records)), "set.jsonl"
    batches = []
    with TemporaryFile() as file:
        file.write(content.encode())
        file.flush()
        metadata = parse_set_file(
            file, batches.append, SetOptions(name=name or "set.csv", **options)
        )
    cases = [case for batch in batches if isinstance(batch, list) for case in batch]
    return ParsedSet(
        Layout.model_validate_json(metadata.layout.model_dump_json()),
        [json.loads(case.cells_json) for case in cases],
        *keys.resolve_keys([case.keys for case in cases], metadata.shared_keys),
    )


def parse_first_case(content, *prompts, **options):
    return parse_set(content, **options).parse_cases(*prompts)[0]
