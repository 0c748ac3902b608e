"""Limits the number of concurrent exports and imports."""

from typing import Annotated

from abreast.core.routing import inject_service
from abreast.core.user_queue import UserQueue


class TransferQueue(UserQueue):
    """Limits concurrent transfers, so that a connection for long transactions remains available."""

    def __init__(self) -> None:
        super().__init__(slot_count=3)


TransferQueueDep = Annotated[TransferQueue, inject_service(TransferQueue)]
