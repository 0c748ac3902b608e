"""Estimates the cost of an experiment, and checks that a cap can bound it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import NamedTuple
from uuid import UUID

from pydantic_ai.usage import RequestUsage

from abreast.cases.models import Case
from abreast.core.errors import InvalidInputError
from abreast.db.pool import Connection
from abreast.experiments import reuse
from abreast.experiments.models import Column, ColumnEstimate, Design, Estimate
from abreast.experiments.plan import ExperimentPlan
from abreast.experiments.request_sizes import RequestSizer, RequestTokens
from abreast.providers import prices
from abreast.providers.models import ModelInfo
from abreast.providers.registry import ProviderRegistry
from abreast.usage.caps import UnboundedRequestError

JUDGE_MAX_TOKENS = 4096
"""The output token limit of a judge request while a spending cap applies."""
_SAMPLE_SIZE = 200
_SAMPLE_BATCH_SIZE = 25
_DEFAULT_ANSWER_TOKENS = 400
_FILE_SIZES_SQL = "select id, length(data) from attachments where id = any($1::uuid[])"
_AVERAGE_OUTPUT_TOKENS_SQL = """select model_name, round(avg(output_tokens))::integer from (
    select * from abreast.usage where user_id = auth.uid() order by created_at desc limit 2000
) recent_usage group by model_name having count(*) >= 5"""


class ModelPrice(NamedTuple):
    model_name: str
    model: ModelInfo
    price_table: str | None

    @property
    def is_known(self) -> bool:
        return self.model.input_price is not None and self.model.output_price is not None

    @property
    def is_free(self) -> bool:
        return self.model.input_price == self.model.output_price == 0

    def compute_cost(self, requests: Iterable[RequestTokens]) -> float:
        """Return the total cost of `requests` in US dollars, counting an unknown cost as zero."""
        usages = (
            RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens)
            for input_tokens, output_tokens in requests
        )
        return sum(
            prices.calculate_cost(usage, self.model, self.price_table) or 0 for usage in usages
        )


ModelPrices = Mapping[str, ModelPrice]


async def resolve_prices(providers: ProviderRegistry, design: Design) -> ModelPrices:
    """Return the prices of the column models and judge models in `design`, by model name."""
    model_prices = {}
    judge_models = {check.model_name for check in design.checks if check.model_name}
    column_models = {column.model_name for column in design.columns if column.kind == "model"}
    for model_name in judge_models | column_models:
        provider, model_id = providers.resolve_model(model_name)
        model_prices[model_name] = ModelPrice(
            model_name, await providers.describe_model(provider, model_id), provider.kind.prices
        )
    return model_prices


def _get_price(column: Column, model_prices: ModelPrices) -> ModelPrice:
    """Return the price of `column`. The server pays nothing for one that is not a model."""
    name = column.model_name
    if column.kind == "model":
        return model_prices[name]
    model = ModelInfo(name=name, provider="", model_id=name, input_price=0, output_price=0)
    return ModelPrice(name, model, None)


def require_bounded_cost(design: Design, model_prices: ModelPrices) -> None:
    """Raise `InvalidInputError` unless each request's cost has an upper bound before it is sent.

    A spending cap requires this: every model needs a known price, and every column that is not free
    needs `max_tokens`.
    """
    if unpriced_models := sorted(
        name for name, price in model_prices.items() if not price.is_known
    ):
        raise InvalidInputError(
            f"A cap needs the price of {', '.join(unpriced_models)}. "
            "An admin can enter it in Settings."
        )
    for column in design.columns:
        if not column.settings.max_tokens and not _get_price(column, model_prices).is_free:
            raise UnboundedRequestError(column.model_name)


@dataclass
class _Workload:
    """The requests of one column's answers, or of one judge check on them."""

    column: int
    check_index: int | None
    rows: Sequence[int]
    """The rows with requests to make."""
    rows_per_item: int
    """The number of rows that each of `rows` represents."""
    answer_count: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    likely_usd: float = 0
    most_usd: float = 0
    has_recorded_calls: bool = False

    def sample_rows(self) -> set[int]:
        size = min(len(self.rows), _SAMPLE_SIZE)
        return {self.rows[index * len(self.rows) // size] for index in range(size)}

    @property
    def scale(self) -> float:
        """Return the number of rows that each sampled row represents."""
        return self.rows_per_item * max(1, len(self.rows) / _SAMPLE_SIZE)


async def estimate_cost(
    db: Connection,
    plan: ExperimentPlan,
    model_prices: ModelPrices,
    remaining: reuse.RemainingWork | None,
) -> Estimate:
    """Estimate the cost of `plan` by extrapolating from an evenly spaced sample of its requests.

    `remaining` is the work that is left if some answers are taken from other experiments.
    """
    design = plan.design
    judges = {
        index: check.model_name for index, check in enumerate(design.checks) if check.model_name
    }
    first_repeats = range(0, plan.row_count, design.repeats)
    workloads = [
        _Workload(column, check_index, remaining.rows[check_index, column], 1)
        if remaining
        else _Workload(column, check_index, first_repeats, design.repeats)
        for check_index in (None, *judges)
        for column in range(len(design.columns))
    ]
    average_output_tokens = {row[0]: row[1] for row in await db.fetch(_AVERAGE_OUTPUT_TOKENS_SQL)}
    sampled_workloads = defaultdict(list)
    for workload in workloads:
        for row_index in workload.sample_rows():
            sampled_workloads[row_index].append(workload)

    file_sizes: dict[UUID, int] = {}
    sizer, bound_sizer = RequestSizer(file_sizes), RequestSizer(file_sizes, is_bound=True)

    def add_sampled_row(row_index: int, cases: list[Case]) -> None:
        setups = plan.render_setups(cases)
        for workload in sampled_workloads[row_index]:
            case, setup, scale = cases[workload.column], setups[workload.column], workload.scale
            max_tokens = setup.settings.max_tokens
            output_tokens = average_output_tokens.get(setup.model_name, _DEFAULT_ANSWER_TOKENS)
            output_tokens = min(output_tokens, max_tokens or output_tokens)
            if workload.check_index is None:
                price = _get_price(design.columns[workload.column], model_prices)
                start = remaining.reused_turn_counts[workload.column][row_index] if remaining else 0
                turns = sizer.list_turn_requests(case, setup, output_tokens)[start:]
                max_turns = bound_sizer.list_turn_requests(case, setup, max_tokens or 0)[start:]
                requests = list(chain.from_iterable(turns))
                workload.answer_count += scale * len(turns)
                workload.most_usd += scale * price.compute_cost(chain.from_iterable(max_turns))
                workload.has_recorded_calls |= bool(case.recorded_calls)
            else:
                price = model_prices[judges[workload.check_index]]
                check = design.checks[workload.check_index]
                requests = sizer.list_judge_requests(case, setup, check, output_tokens)
            workload.input_tokens += scale * sum(request.input_tokens for request in requests)
            workload.output_tokens += scale * sum(request.output_tokens for request in requests)
            workload.likely_usd += scale * price.compute_cost(requests)

    # Each batch is reduced to totals in a thread, so the sample's texts are never all in memory.
    for indexes in batched(sorted(sampled_workloads), _SAMPLE_BATCH_SIZE, strict=False):
        cases = await plan.load_cases(db, indexes)
        if file_ids := [file.id for column_cases in cases for file in column_cases[0].files]:
            file_sizes.update(map(tuple, await db.fetch(_FILE_SIZES_SQL, file_ids)))
        await asyncio.to_thread(list, map(add_sampled_row, indexes, cases, strict=True))

    columns = [
        _build_column_estimate(
            _get_price(column, model_prices),
            [workload],
            # A tool's result leads to further requests.
            is_bounded=bool(column.settings.max_tokens)
            and not (column.tools or design.tool_results or workload.has_recorded_calls),
            from_history=column.model_name in average_output_tokens,
        )
        for column, workload in zip(design.columns, workloads, strict=False)
    ]
    judge_estimates = [
        _build_column_estimate(
            model_prices[model_name],
            [workload for workload in workloads if workload.check_index == check_index],
            is_bounded=False,
            from_history=False,
        )
        for check_index, model_name in judges.items()
    ]
    generating_columns = {i for i, column in enumerate(design.columns) if column.kind != "logged"}
    sampled_answer_count = round(
        sum(item.answer_count for item in workloads if item.column in generating_columns)
    )
    return Estimate(
        cases=plan.case_count,
        rows=plan.row_count,
        cells=plan.row_count * len(columns),
        answers=(remaining and remaining.answer_count) or sampled_answer_count,
        reused_answers=sum(sum(remaining.reused_turn_counts[i]) for i in generating_columns)
        if remaining
        else 0,
        likely_usd=sum_optional_values([part.likely_usd for part in columns + judge_estimates]),
        most_usd=sum_optional_values([part.most_usd for part in columns + judge_estimates]),
        columns=columns,
        judges=judge_estimates,
    )


def _build_column_estimate(
    price: ModelPrice, workloads: Sequence[_Workload], *, is_bounded: bool, from_history: bool
) -> ColumnEstimate:
    has_requests = any(workload.rows for workload in workloads)
    likely_usd = most_usd = None
    if price.is_free or not has_requests:
        likely_usd = most_usd = 0.0
    elif price.is_known:
        likely_usd = sum(workload.likely_usd for workload in workloads)
        most_usd = sum(workload.most_usd for workload in workloads) if is_bounded else None
    return ColumnEstimate(
        model_name=price.model_name,
        input_tokens=round(sum(workload.input_tokens for workload in workloads)),
        output_tokens=round(sum(workload.output_tokens for workload in workloads)),
        download_bytes=price.model.download_bytes if has_requests else None,
        from_history=from_history,
        likely_usd=likely_usd,
        most_usd=most_usd,
    )


def sum_optional_values(values: Sequence[float | None]) -> float | None:
    """Return the sum of `values`, or None if the sequence is empty or contains None."""
    return None if None in values or not values else sum(value or 0 for value in values)
