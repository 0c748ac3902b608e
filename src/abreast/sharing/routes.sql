-- name: insert_snapshot
insert into abreast.shares (session_id, experiment_id, omit, html) values ($1, $2, $3, $4)
returning id, session_id, experiment_id, omit, created_at

-- name: copy_snapshot
insert into abreast.shares (session_id, experiment_id, omit, html, created_at)
select session_id, experiment_id, omit, html, created_at from abreast.shares where id = $1
returning id, session_id, experiment_id, omit, created_at

-- name: delete_old_previews
delete from abreast.shares where id in (
    select id from abreast.shares s
    where not exists (select from abreast.links where share_id = s.id)
    order by created_at desc offset $1
)

-- name: count_shares
select count(share_id) from abreast.links

-- name: list_shares
select s.id, session_id, experiment_id, omit, s.created_at, expires_at
from abreast.shares s join abreast.links l on l.share_id = s.id
where ($1::uuid is null or session_id = $1) and ($2::uuid is null or experiment_id = $2)
order by l.created_at desc

-- name: delete_share
delete from abreast.shares where id = $1 returning id
