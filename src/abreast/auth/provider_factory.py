"""Creates the identity provider that the configuration selects."""

from abreast.auth.provider import IdentityProvider
from abreast.core.config import Config
from abreast.db.pool import Database


def create_identity_provider(config: Config, database: Database) -> IdentityProvider | None:
    """Create the identity provider that `config` selects, or return None if there is none.

    Providers are imported lazily, so that Authlib is loaded only when it is needed.
    """
    if config.openid:
        from abreast.auth.openid import OpenIdProvider

        return OpenIdProvider(config.openid, database)
    if config.supabase:
        from abreast.auth.supabase import SupabaseAuth

        return SupabaseAuth(config.supabase, database)
    return None
