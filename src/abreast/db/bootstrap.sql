-- Runs once, before the migrations. On plain PostgreSQL it supplies the parts of Supabase that
-- they rely on; on Supabase it finds them there.

create schema abreast;
create table abreast.migrations (
    version text primary key,
    created_at timestamptz not null default now()
);
alter table abreast.migrations enable row level security;

do $$
declare
    role_name text;
begin
    foreach role_name in array array['anon', 'authenticated', 'service_role', 'abreast_server'] loop
        begin
            if to_regrole(role_name) is null then
                execute format('create role %I nologin', role_name);
            end if;
        exception when duplicate_object or unique_violation then
            null;  -- Roles belong to the cluster: another database got there first.
        end;
    end loop;

    if to_regnamespace('extensions') is null then
        create schema extensions;
        grant usage on schema extensions to authenticated;
    end if;

    if to_regnamespace('auth') is null then
        create schema auth;
        grant usage on schema auth to authenticated;
        create table auth.users (
            id uuid primary key,
            email text unique,
            email_confirmed_at timestamptz,
            raw_user_meta_data jsonb,
            banned_until timestamptz,
            deleted_at timestamptz,
            created_at timestamptz not null default now()
        );
        alter table auth.users enable row level security;
        -- A local setting that has lapsed reads as '', not as null.
        create function auth.uid() returns uuid language sql stable as $uid$
            select (nullif(current_setting('request.jwt.claims', true), '')::jsonb ->> 'sub')::uuid
        $uid$;
    end if;
end
$$;

-- The server's role is held to the same policies as `authenticated`, but may also write.
grant authenticated to abreast_server;
-- By name: `to current_user` is reported to crash Supabase's server (supabase/postgres#2348).
do $$ begin execute format('grant abreast_server to %I', current_user); end $$;
grant usage on schema abreast to abreast_server;
