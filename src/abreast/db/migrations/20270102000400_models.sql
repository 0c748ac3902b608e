-- Providers that were connected on the settings page.
create table llm_providers (
    id uuid primary key default gen_random_uuid(),
    name text not null unique,
    settings jsonb not null,
    -- Encrypted with a secret that is not in the database.
    sealed_key bytea,
    created_at timestamptz not null default now()
);
call abreast.guard('llm_providers');
create policy admins_only on llm_providers to abreast_server using ((select abreast.is_admin()));

-- Saved names, switches, windows and prices, laid over what the providers list.
create table llm_models (
    id uuid primary key default gen_random_uuid(),
    name text not null unique,
    provider text not null,
    model_id text not null,
    enabled boolean not null default true,
    context_window integer,
    -- US dollars for a million tokens.
    input_price double precision,
    output_price double precision,
    cached_price double precision,
    created_at timestamptz not null default now(),
    unique (provider, model_id)
);
call abreast.guard('llm_models');
create policy everyone_reads on llm_models for select to abreast_server using (true);
create policy admins_write on llm_models to abreast_server using ((select abreast.is_admin()));
