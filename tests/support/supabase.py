"""Supabase mocks: a database with its roles behind a real PgBouncer, and its Auth API."""

import asyncio
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import asyncpg
import pytest
from aiohttp import web
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import ECKey
from yarl import URL

from abreast.db.embedded import EmbeddedPostgres
from tests.support.background_server import BackgroundServer
from tests.support.lab import Lab
from tests.support.programs import find_free_port
from tests.support.waiting import wait_until

# Round-robin server connections expose any session state that leaks between transactions.
_POOLER_CONFIG = """
[databases]
postgres = host=127.0.0.1 port={database_port} user=postgres password=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
min_pool_size = 4
"""


class PooledLab(Lab):
    """The server connects through the pooler as `postgres`. `run_sql` bypasses it as superuser."""

    def get_database_url(self, name="postgres"):
        return str(self.superuser_url.with_path(name, keep_query=True))


@contextmanager
def run_supabase_lab(directory, mock_provider, settings):
    cluster = directory / "cluster"
    cluster.mkdir()
    embedded = EmbeddedPostgres(cluster)
    with embedded.hold_usage_lock():
        direct_url = asyncio.run(_create_roles(URL(embedded.ensure_running())))
        with _run_pooler(directory, direct_url.port) as url:
            lab = PooledLab(
                directory / "data folder", mock_provider, settings, {"ABREAST_DATABASE_URL": url}
            )
            lab.superuser_url = direct_url
            try:
                yield lab.start_server()
            finally:
                lab.stop_server()


async def _create_roles(url):
    """Create Supabase's roles. The bootstrap superuser cannot be demoted, so it is renamed."""
    admin_url = url.with_user("supabase_admin")
    for connection_url, statements in (
        (url, f"create role supabase_admin superuser login password '{url.password}'"),
        (admin_url, "alter system set fsync = off"),
        (admin_url, "select pg_reload_conf()"),
        (admin_url, "alter role postgres rename to first_superuser"),
        (admin_url, Path(__file__).with_suffix(".sql").read_text()),
    ):
        connection = await asyncpg.connect(str(connection_url))
        await connection.execute(statements)
        await connection.close()
    return admin_url


@contextmanager
def _run_pooler(directory, database_port):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    port = find_free_port()
    settings, log_path = directory / "pgbouncer.ini", directory / "pgbouncer.log"
    settings.write_text(_POOLER_CONFIG.format(port=port, database_port=database_port))
    command = [program, *(["--user", "nobody"] if os.getuid() == 0 else []), settings]
    with log_path.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            wait_until(lambda: "process up" in log_path.read_text() or process.poll() is not None)
            assert process.poll() is None, log_path.read_text()
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres?sslmode=disable"
        finally:
            process.kill()


class MockSupabaseAuth(BackgroundServer):
    """The supabase/auth routes that Abreast uses. The next sign-in is as `next_user_id`."""

    SECRET = "the legacy secret, of 32 characters or more"

    def __init__(self):
        self.next_user_id = None
        self.autoconfirm = False
        self._challenges = {}
        self.rotate_key()
        app = web.Application()
        app.router.add_get("/auth/v1/authorize", self._handle_authorize)
        app.router.add_post("/auth/v1/token", self._handle_token)
        app.router.add_get("/auth/v1/settings", self._get_settings)
        app.router.add_get("/auth/v1/.well-known/jwks.json", self._get_jwks)
        super().__init__(app)
        self.settings = (
            f'[supabase]\nurl = "{self.url}"\npublishable_key = "public"\n'
            f'jwt_secret = "{self.SECRET}"\n'
        )

    def rotate_key(self):
        self.key = ECKey.generate_key("P-256", auto_kid=True)

    def create_token(self, user_id, key=None, **claim_overrides):
        key = key or self.key
        header = {"alg": "HS256" if key.key_type == "oct" else "ES256", "kid": self.key.kid}
        claims = {
            "iss": f"{self.url}/auth/v1",
            "sub": str(user_id),
            "aud": "authenticated",
            "role": "authenticated",
            "exp": int(time.time()) + 3600,
        }
        return jwt.encode(header, claims | claim_overrides, key, [header["alg"]])

    async def _handle_authorize(self, request):
        query, code = request.query, str(uuid4())
        assert (query["provider"], query["code_challenge_method"]) == ("google", "s256")
        self._challenges[code] = query["code_challenge"]
        raise web.HTTPFound(URL(query["redirect_to"]).update_query(code=code))

    async def _handle_token(self, request):
        assert (request.query["grant_type"], request.headers["apikey"]) == ("pkce", "public")
        body = await request.json()
        challenge = create_s256_code_challenge(body["code_verifier"])
        if self._challenges.pop(body["auth_code"], None) != challenge:
            return web.json_response({"msg": "code challenge does not match"}, status=400)
        return web.json_response({"access_token": self.create_token(self.next_user_id)})

    async def _get_settings(self, _):
        return web.json_response({"mailer_autoconfirm": self.autoconfirm})

    async def _get_jwks(self, _):
        return web.json_response({"keys": [self.key.as_dict(private=False)]})
