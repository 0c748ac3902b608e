"""Maps each value of `Check.kind` to its implementation."""

from abreast.checks.auto import AutoCheck
from abreast.checks.base import CheckKind
from abreast.checks.bounds import CostCheck, LatencyCheck, WordCountCheck
from abreast.checks.case import CaseCheck
from abreast.checks.choice import ChoiceCheck
from abreast.checks.contains import ContainsCheck
from abreast.checks.edit_distance import EditDistanceCheck
from abreast.checks.equals import EqualsCheck
from abreast.checks.json_schema import JsonSchemaCheck
from abreast.checks.json_value import JsonCheck
from abreast.checks.judge import JudgeCheck
from abreast.checks.number import NumberCheck
from abreast.checks.python import PythonCheck
from abreast.checks.regex import RegexCheck
from abreast.checks.similarity import SimilarityCheck
from abreast.checks.tool_call import ToolCallCheck

CHECK_KINDS: dict[str, CheckKind] = {
    "equals": EqualsCheck(),
    "contains": ContainsCheck(),
    "number": NumberCheck(),
    "choice": ChoiceCheck(),
    "json": JsonCheck(),
    "tool_call": ToolCallCheck(),
    "regex": RegexCheck(),
    "json_schema": JsonSchemaCheck(),
    "similarity": SimilarityCheck(),
    "edit_distance": EditDistanceCheck(),
    "judge": JudgeCheck(),
    "word_count": WordCountCheck(),
    "cost": CostCheck(),
    "latency": LatencyCheck(),
    "python": PythonCheck(),
}
CHECK_KINDS |= {"auto": AutoCheck(CHECK_KINDS), "case": CaseCheck(CHECK_KINDS)}
