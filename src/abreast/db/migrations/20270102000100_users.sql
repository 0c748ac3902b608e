-- Turns row-level security on and replaces whatever default grants the host gave the table and
-- its sequences. Supabase's give everything to every role of its Data API.
create procedure abreast.guard(target regclass) language plpgsql as $$
declare
    object regclass;
begin
    execute format('alter table %s enable row level security', target);
    for object in
        select target union
        select oid::regclass from pg_class join pg_depend on objid = oid
        where relkind = 'S' and refobjid = target and classid = 'pg_class'::regclass
    loop
        execute format('revoke all on %s from public, anon, authenticated, service_role', object);
    end loop;
    execute format('grant select, insert, update, delete on %s to abreast_server', target);
end
$$;

-- The owner is whoever holds the data folder's token. They have no address to sign in with.
create function abreast.owner_id() returns uuid language sql immutable
return '00000000-0000-4000-8000-000000000001'::uuid;

create table profiles (
    id uuid primary key references auth.users on delete cascade,
    display_name text,
    email text unique,
    avatar_url text,
    is_admin boolean not null default false,
    suspended boolean not null default false,
    created_at timestamptz not null default now()
);
call abreast.guard('profiles');

create function abreast.is_admin() returns boolean language sql stable
return exists (select from public.profiles where id = auth.uid() and is_admin);

-- Only ASCII is folded: in Unicode, the Kelvin sign's lower case is the letter k.
create function abreast.fold_address(address text) returns text language sql immutable
return lower(address collate "C");

-- The addresses and domains that may come in.
create table abreast.allowed (
    id uuid primary key default gen_random_uuid(),
    entry text not null unique check (entry = abreast.fold_address(entry)),
    created_at timestamptz not null default now()
);
call abreast.guard('abreast.allowed');
create policy admins_only on abreast.allowed to abreast_server using ((select abreast.is_admin()));

create function abreast.is_listed(address text, by_domain boolean default true) returns boolean
language plpgsql stable as $$
begin
    address := abreast.fold_address(address);
    return address ~ '^[^@]+@[^@]+$' and exists (
        select from abreast.allowed
        where entry in (address, case when by_domain then split_part(address, '@', 2) end)
    );
end
$$;

-- The one rule of who has access. It is asked at every request, whatever the credential.
create function abreast.is_admitted(person uuid) returns boolean
language plpgsql stable security definer set search_path = '' as $$
begin
    return person = abreast.owner_id() or exists (
        select from auth.users u join public.profiles p using (id)
        where id = person and not p.suspended and abreast.is_listed(u.email)
            and u.email_confirmed_at is not null and u.deleted_at is null
            and (u.banned_until is null or u.banned_until < now())
    );
end
$$;

-- Whose rows the policies show. Anyone may get an account from Supabase Auth, and its Data API has
-- no gate. The server has asked already, and must still save an answer whose user has lost access.
create function abreast.caller() returns uuid language sql stable
return case when current_user = 'abreast_server' or abreast.is_admitted(auth.uid())
    then auth.uid() end;

grant select on profiles to authenticated;
create policy own_profile on profiles for select to authenticated
using (id = (select abreast.caller()));

-- For a table with a `user_id`: its user may read it directly, and write it through the server.
create procedure abreast.guard_by_user(target regclass) language plpgsql as $$
begin
    call abreast.guard(target);
    execute format('grant select on %s to authenticated', target);
    execute format(
        'create policy own_rows on %s to authenticated using (user_id = (select abreast.caller()))',
        target
    );
end
$$;

-- Makes or refreshes a profile. Supabase's SSO users may share an address: the first keeps it.
create function abreast.save_profile(person uuid, address text, details jsonb) returns void
language sql set search_path = '' as $$
    insert into public.profiles (id, email, display_name, avatar_url)
    values (
        person,
        (select address where not exists (
            select from public.profiles where email = address and id <> person
        )),
        coalesce(details ->> 'full_name', details ->> 'name', split_part(address, '@', 1)),
        coalesce(details ->> 'avatar_url', details ->> 'picture')
    )
    on conflict (id) do update set
        (email, display_name, avatar_url) = (excluded.email, excluded.display_name, excluded.avatar_url)
$$;

create function handle_new_user() returns trigger
language plpgsql security definer set search_path = '' as $$
begin
    perform abreast.save_profile(new.id, new.email, new.raw_user_meta_data);
    return new;
end
$$;
revoke all on function handle_new_user from public, anon, authenticated, service_role;
create trigger on_auth_user_created after insert or update of email, raw_user_meta_data
on auth.users for each row execute function handle_new_user();

-- A Supabase project may have users already.
select abreast.save_profile(id, email, raw_user_meta_data) from auth.users;
insert into auth.users (id, raw_user_meta_data) values (abreast.owner_id(), '{"name": "Owner"}')
on conflict do nothing;
update profiles set is_admin = true where id = abreast.owner_id();

-- API tokens, browsers' sessions, and tickets, which open one session. Only hashes are kept.
create table abreast.credentials (
    id uuid primary key default gen_random_uuid(),
    user_id uuid not null default auth.uid() references profiles on delete cascade,
    kind text not null check (kind in ('token', 'browser', 'ticket')),
    name text not null default '',
    sha256 bytea not null unique,
    -- The hash of the token that was traded for this one, which lasts no longer than that token.
    made_with bytea,
    expires_at timestamptz not null default 'infinity',
    created_at timestamptz not null default now()
);
create index on abreast.credentials (user_id);
call abreast.guard('abreast.credentials');
create policy own_rows on abreast.credentials to abreast_server
using (user_id = (select auth.uid()));

create function abreast.admitted_user(person uuid) returns table (id uuid, is_admin boolean)
language plpgsql stable security definer set search_path = '' as $$
begin
    return query select p.id, p.is_admin from public.profiles p
    where p.id = person and abreast.is_admitted(person);
end
$$;

create function abreast.holder(wanted_kind text, secret_sha256 bytea, owner_token_sha256 bytea)
returns uuid language plpgsql stable security definer set search_path = '' as $$
begin
    return (
        select user_id from abreast.credentials c
        where sha256 = secret_sha256 and kind = wanted_kind and expires_at > now() and (
            made_with is null or made_with = owner_token_sha256
            or exists (select from abreast.credentials where sha256 = c.made_with)
        )
    );
end
$$;

-- Who a user is to an OpenID provider. An address can pass to someone else; a subject cannot.
create table abreast.identities (
    user_id uuid primary key references profiles on delete cascade,
    issuer text not null,
    subject text not null,
    created_at timestamptz not null default now(),
    unique (issuer, subject)
);
call abreast.guard('abreast.identities');

-- The user with this identity, who is made if need be. The provider has verified the address.
-- Null if the address is not listed.
create function abreast.sign_in(
    by_issuer text, as_subject text, address text, details jsonb, by_domain boolean
) returns uuid language plpgsql security definer set search_path = '' as $$
declare
    person uuid;
begin
    address := abreast.fold_address(address);
    if not abreast.is_listed(address, by_domain) then
        return null;
    end if;
    perform pg_advisory_xact_lock(hashtext(by_issuer), hashtext(as_subject));
    select user_id into person from abreast.identities
    where (issuer, subject) = (by_issuer, as_subject);
    if not found then
        -- An account from `abreast users add` takes one identity. A second violates the key.
        person := abreast.user_with_address(address, details);
        insert into abreast.identities (user_id, issuer, subject)
        values (person, by_issuer, as_subject);
    end if;
    update auth.users set email = address, raw_user_meta_data = details where id = person;
    return person;
end
$$;

create function abreast.user_with_address(address text, details jsonb) returns uuid
language sql set search_path = '' as $$
    insert into auth.users (id, email, email_confirmed_at, raw_user_meta_data)
    select gen_random_uuid(), address, now(), details
    where not exists (select from auth.users where email = address);

    select id from auth.users where email = address and id <> abreast.owner_id();
$$;

-- For the command line: lists the address, makes its user if need be, and gives them a token.
create function abreast.add_user(address text, token_sha256 bytea) returns uuid
language plpgsql security definer set search_path = '' as $$
declare
    person uuid;
begin
    if auth.uid() is distinct from abreast.owner_id() then
        raise insufficient_privilege;
    end if;
    address := abreast.fold_address(address);
    person := abreast.user_with_address(address, null);
    insert into abreast.allowed (entry) values (address) on conflict do nothing;
    insert into abreast.credentials (user_id, kind, name, sha256)
    values (person, 'token', 'From the command line', token_sha256);
    return person;
end
$$;

-- What admins may do to other users. None of it reaches a user's chats or credentials.

create function abreast.list_users()
returns table (
    id uuid, display_name text, email text, avatar_url text, role text, has_access boolean,
    created_at timestamptz
) language sql stable security definer set search_path = '' as $$
    select id, display_name, email, avatar_url,
        case when id = abreast.owner_id() then 'owner' when suspended then 'suspended'
            when is_admin then 'admin' else 'member' end,
        abreast.is_admitted(id), created_at
    from public.profiles where id = auth.uid() or (select abreast.is_admin())
$$;

create function abreast.set_role(person uuid, role text) returns boolean
language sql security definer set search_path = '' as $$
    update public.profiles set is_admin = (role = 'admin'), suspended = (role = 'suspended')
    where id = person and id <> abreast.owner_id() and abreast.is_admin()
    returning true
$$;

-- Everything that a user has hangs on their row in `auth.users`.
create function abreast.delete_user(person uuid) returns boolean
language sql security definer set search_path = '' as $$
    with gone as (
        delete from auth.users
        where id = person and id <> abreast.owner_id() and (id = auth.uid() or abreast.is_admin())
        returning email
    ), unlisted as (
        delete from abreast.allowed where entry in (select abreast.fold_address(email) from gone)
    )
    select true from gone
$$;
