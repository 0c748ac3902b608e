"""Client methods for share links."""

from uuid import UUID

from abreast.client.http import HttpClient, extract_id
from abreast.core.schema import Items
from abreast.sharing.models import IssuedShare, NewShare, Share, SharePreview, SnapshotOptions

_SHARES_PATH = "/api/shares"


class SharesClient:
    """The share link methods, available as `Client.shares`."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def preview(self, options: SnapshotOptions) -> SharePreview:
        """Render a snapshot without a link. `create` can publish it by its `id`."""
        return await self._http.request_model(
            SharePreview, "POST", f"{_SHARES_PATH}/preview", options
        )

    async def create(self, share: NewShare) -> IssuedShare:
        """Create a link. Its `url` is returned only once."""
        return await self._http.request_model(IssuedShare, "POST", _SHARES_PATH, share)

    async def list_links(
        self, *, session_id: UUID | str | None = None, experiment_id: UUID | str | None = None
    ) -> list[Share]:
        """Return the user's links, or those of one session or experiment, newest first."""
        shares = await self._http.request_model(
            Items[Share], "GET", _SHARES_PATH, session_id=session_id, experiment_id=experiment_id
        )
        return shares.items

    async def delete(self, share: Share | UUID | str) -> None:
        """Revoke a link, and delete its snapshot."""
        await self._http.request_json("DELETE", f"{_SHARES_PATH}/{extract_id(share)}")
