"""The dependencies of `generate_answer`."""

from dataclasses import dataclass

from abreast.providers.registry import ProviderRegistry
from abreast.tools.registry import ToolRegistry
from abreast.usage.reservations import Reservations


@dataclass(frozen=True)
class GenerationServices:
    providers: ProviderRegistry
    tools: ToolRegistry
    reservations: Reservations
