-- `json` keeps the order of an object's keys, which a model sees in tool definitions and variables.
-- The keys of earlier sets are null until the server first reads the set.
alter table prompt_cases
    alter column cells type json,
    add column case_key uuid,
    add column cluster_key uuid;

-- The files that a set's cases name. A case lists its own in `cells`.
create table prompt_set_files (
    user_id uuid not null default auth.uid(),
    set_id uuid not null,
    attachment_id uuid not null,
    created_at timestamptz not null default now(),
    primary key (set_id, attachment_id),
    foreign key (set_id, user_id) references prompt_sets (id, user_id) on delete cascade,
    foreign key (user_id, attachment_id) references attachments (user_id, id) on delete cascade
);
create index on prompt_set_files (attachment_id);
call abreast.guard_by_user('prompt_set_files');

create or replace function abreast.drop_unused_attachments() returns trigger
language plpgsql security definer set search_path = '' set enable_seqscan = off set jit = off as $$
begin
    delete from public.attachments a
    where a.id = any(array(select distinct attachment_id from gone))
        and not exists (select from public.prompt_attachments where attachment_id = a.id offset 0)
        and not exists (select from public.prompt_set_files where attachment_id = a.id offset 0);
    return null;
end
$$;
create trigger drop_unused after delete on prompt_set_files referencing old table as gone
for each statement execute function abreast.drop_unused_attachments();

create or replace function abreast.drop_leftovers() returns void
language sql security definer set search_path = '' as $$
    delete from public.replaced_votes where created_at < now() - interval '1 day';
    delete from public.chats c
    where removed_at < now() - interval '1 day' and not abreast.is_chat_evaluated(c.id);
    delete from public.attachments a
    where created_at < now() - interval '30 days'
        and not exists (select from public.prompt_attachments where attachment_id = a.id)
        and not exists (select from public.prompt_set_files where attachment_id = a.id);
$$;
