"""The monthly spending caps, and the errors of all caps."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from abreast.core.config import MonthlyCapConfig
from abreast.core.errors import AbreastError, InvalidInputError
from abreast.core.routing import inject_service
from abreast.db.pool import Connection
from abreast.providers.models import ModelInfo
from abreast.providers.registry import ProviderRegistry
from abreast.usage.models import CapStatus, Month

type CapScope = Literal["experiment", "user", "lab"]


class CapReachedError(AbreastError):
    """Work that may cost `cost_usd` does not fit the cap `scope`."""

    status = 402

    def __init__(
        self,
        scope: CapScope,
        cap_usd: float,
        spent_usd: float,
        model_names: Sequence[str],
        cost_usd: float,
    ) -> None:
        self.scope = scope
        if scope == "experiment":
            super().__init__(
                f"It has spent ${spent_usd:,.4f}, and the next request could cost "
                f"${cost_usd:,.4f}, which would pass the cap of ${cap_usd:,.4f}."
            )
            return
        owner, models = "Your" if scope == "user" else "The lab's", ", ".join(model_names)
        cap = f"{owner} monthly spending cap of ${cap_usd:,.2f}"
        renewal = (
            f"It lifts on {Month.from_date(datetime.now(UTC)).end:1 %B %Y} at 00:00 UTC, or when "
            "an admin raises it."
        )
        super().__init__(
            f"{cap} is reached. {renewal} Until then only free models answer, so leave out "
            f"{models}."
            if spent_usd >= cap_usd
            else f"{cap} has ${cap_usd - spent_usd:,.4f} left, and this could cost "
            f"${cost_usd:,.4f} with {models}. {renewal}"
        )


class PriceUnknownError(AbreastError):
    """A cap applies, so a model without a price cannot be used."""

    status = 402

    def __init__(self, model_names: Sequence[str]) -> None:
        super().__init__(
            f"A spending cap needs the price of {', '.join(model_names)}. An admin can enter it in "
            "Settings, as 0 if the model is free."
        )


class UnboundedRequestError(InvalidInputError):
    """An experiment's cap applies, so a request without an output limit cannot be sent."""

    def __init__(self, model_name: str) -> None:
        super().__init__(
            f"A cap needs max tokens for {model_name}: without max_tokens, one long answer could "
            "exceed the cap."
        )


class SpendingCaps:
    """Reports the monthly caps, and rejects work that cannot fit them before it starts.

    The limit itself is enforced for each request, by `Reservations`.
    """

    def __init__(self, config: MonthlyCapConfig, providers: ProviderRegistry) -> None:
        self._config = config
        self._providers = providers

    async def enforce_caps(
        self, db: Connection, model_names: Iterable[str], estimated_usd: float = 0
    ) -> None:
        """Raise if a monthly cap keeps the transaction's user from using `model_names`.

        Raises `PriceUnknownError` for a model without a price. Raises `CapReachedError` if a model
        is not free, and a cap is reached or has less than `estimated_usd` left.
        """
        if not (caps := await self.get_statuses(db)):
            return
        models = [
            model
            for name in dict.fromkeys(model_names)
            if (model := await self._describe_model(name))
        ]
        if unpriced_names := [
            model.name for model in models if None in (model.input_price, model.output_price)
        ]:
            raise PriceUnknownError(unpriced_names)
        paid_names = [model.name for model in models if model.input_price or model.output_price]
        for cap in caps if paid_names else ():
            if cap.spent_usd >= cap.limit_usd or cap.spent_usd + estimated_usd > cap.limit_usd:
                raise CapReachedError(
                    cap.scope, cap.limit_usd, cap.spent_usd, paid_names, estimated_usd
                )

    async def get_statuses(self, db: Connection) -> list[CapStatus]:
        """Return the limit and this month's spend of each cap on the transaction's user."""
        limits = {"lab": self._config.lab_usd, "user": self._config.user_usd}
        if all(limit is None for limit in limits.values()):
            return []
        [spending] = await db.fetch("select * from abreast.get_monthly_spending()")
        return [
            CapStatus(
                scope=scope,
                limit_usd=limit,
                spent_usd=spending[f"{scope}_usd"],
                lifts_at=Month.from_date(spending["month"]).end,
            )
            for scope, limit in limits.items()
            if limit is not None
        ]

    async def _describe_model(self, model_name: str) -> ModelInfo | None:
        """Return the model's metadata, or None after an error that its own answer will report."""
        try:
            return await self._providers.describe_model(*self._providers.resolve_model(model_name))
        except AbreastError:
            return None


SpendingCapsDep = Annotated[SpendingCaps, inject_service(SpendingCaps)]
