-- The roles, owners and default grants of a Supabase project, after the migrations of
-- supabase/postgres and supabase/auth. Run by the superuser `supabase_admin`.

create role postgres login createdb createrole replication bypassrls password 'postgres';
create role anon;
create role authenticated;
create role service_role bypassrls;
create role supabase_auth_admin noinherit;
grant anon, authenticated, service_role to postgres with admin option;
grant pg_read_all_data to postgres;
alter database postgres owner to postgres;

-- Whatever is made in `public` is open to the Data API, unless its maker says otherwise.
grant usage on schema public to anon, authenticated, service_role;
alter default privileges for role postgres in schema public
grant all on tables to anon, authenticated, service_role;
alter default privileges for role postgres in schema public
grant all on sequences to anon, authenticated, service_role;
alter default privileges for role postgres in schema public
grant all on functions to anon, authenticated, service_role;

create schema extensions authorization postgres;
grant usage on schema extensions to anon, authenticated, service_role;
-- There, supautils does this as the superuser when `postgres` asks.
create extension vector with schema extensions;

create schema auth;
grant usage on schema auth to postgres, anon, authenticated, service_role;
grant all on schema auth to supabase_auth_admin;
set role supabase_auth_admin;
create table auth.users (
    instance_id uuid,
    id uuid primary key,
    email varchar(255),
    encrypted_password varchar(255),
    email_confirmed_at timestamptz,
    raw_app_meta_data jsonb,
    raw_user_meta_data jsonb,
    banned_until timestamptz,
    is_sso_user boolean not null default false,
    is_anonymous boolean not null default false,
    deleted_at timestamptz,
    created_at timestamptz
);
create unique index on auth.users (email) where not is_sso_user;
alter table auth.users enable row level security;
grant all on auth.users to postgres;
create function auth.uid() returns uuid language sql stable as $$
    select coalesce(
        nullif(current_setting('request.jwt.claim.sub', true), ''),
        nullif(current_setting('request.jwt.claims', true), '')::jsonb ->> 'sub'
    )::uuid
$$;
-- The project was in use before Abreast came.
insert into auth.users (id, email) values (gen_random_uuid(), 'earlier@elsewhere.example');
