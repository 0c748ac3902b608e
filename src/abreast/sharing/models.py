"""Defines the API models of share links."""

from datetime import datetime
from typing import Self, override
from uuid import UUID

from pydantic import Field, model_validator

from abreast.auth.link_models import DEFAULT_LINK_DAYS, LinkDays
from abreast.core.schema import Input, Output
from abreast.experiments.comparison.models import ComparisonQuery
from abreast.exports.redaction import OmittedPart


class SnapshotOptions(Input):
    """Selects a session or an experiment's report, and the parts to leave out of it."""

    session_id: UUID | None = None
    experiment_id: UUID | None = None
    omit: list[OmittedPart] = Field(default=[], max_length=3)
    comparison: ComparisonQuery | None = None
    """The overrides of the report's comparison."""

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        self._validate_source()
        return self

    def _validate_source(self) -> None:
        if (self.session_id is None) == (self.experiment_id is None):
            raise ValueError("Give exactly one of session_id and experiment_id")
        if self.comparison and self.session_id:
            raise ValueError("comparison applies only with experiment_id")


class NewShare(SnapshotOptions):
    preview_id: UUID | None = None
    """A preview to publish unchanged, in place of the other options of the snapshot."""
    expires_in_days: LinkDays = DEFAULT_LINK_DAYS

    @override
    def _validate_source(self) -> None:
        if self.preview_id is None:
            super()._validate_source()
        elif self.session_id or self.experiment_id or self.omit or self.comparison:
            raise ValueError("preview_id excludes session_id, experiment_id, omit and comparison")


class SharePreview(Output):
    id: UUID
    html: str
    """The document that a link made from this preview shows."""


class Share(Output):
    id: UUID
    session_id: UUID | None
    experiment_id: UUID | None
    omit: list[OmittedPart]
    created_at: datetime
    """When the snapshot was taken."""
    expires_at: datetime


class IssuedShare(Share):
    url: str
    """The link, with `token` in its fragment."""
    token: str
    """The bearer token for `GET /api/shared`. Only its hash is stored, so it is returned once."""
