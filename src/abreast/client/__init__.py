"""A typed client for a running server. Its arguments and results are the server's own models."""

from abreast.cases.checks import Check
from abreast.cases.models import Case
from abreast.client.client import Client
from abreast.client.events import Event, ReasoningEvent, TextEvent
from abreast.client.http import ApiError, Json
from abreast.client.user_code import UserCode
from abreast.core.errors import AbreastError, UnavailableError
from abreast.experiments.models import Column, ExperimentChange, NewExperiment
from abreast.library.models import ItemChange, NewItem
from abreast.providers.models import Settings
from abreast.sessions.models import NewChat
from abreast.sharing.models import NewShare, SnapshotOptions
from abreast.turns.models import DoneEvent, PhaseEvent, StartEvent, StepEvent, ToolEvent
from abreast.user_code.endpoint import Endpoint
from abreast.user_code.models import Answer, AnswerToolCall, AnswerUsage, SavedAnswer, Score

__all__ = [
    "AbreastError",
    "Answer",
    "AnswerToolCall",
    "AnswerUsage",
    "ApiError",
    "Case",
    "Check",
    "Client",
    "Column",
    "DoneEvent",
    "Endpoint",
    "Event",
    "ExperimentChange",
    "ItemChange",
    "Json",
    "NewChat",
    "NewExperiment",
    "NewItem",
    "NewShare",
    "PhaseEvent",
    "ReasoningEvent",
    "SavedAnswer",
    "Score",
    "Settings",
    "SnapshotOptions",
    "StartEvent",
    "StepEvent",
    "TextEvent",
    "ToolEvent",
    "UnavailableError",
    "UserCode",
]
