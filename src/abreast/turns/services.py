"""The dependencies of a turn."""

from dataclasses import dataclass

from abreast.db.pool import Database
from abreast.generation.services import GenerationServices
from abreast.jobs.leases import LeaseKeeper
from abreast.live.log import LiveLog
from abreast.providers.registry import ProviderRegistry
from abreast.turns import tool_runs
from abreast.usage.caps import SpendingCaps
from abreast.usage.metrics import Metrics


@dataclass(frozen=True)
class TurnServices:
    database: Database
    live_log: LiveLog
    leases: LeaseKeeper
    generation: GenerationServices
    tool_runs: tool_runs.ToolRunCoordinator
    spending_caps: SpendingCaps
    metrics: Metrics

    @property
    def providers(self) -> ProviderRegistry:
        return self.generation.providers
