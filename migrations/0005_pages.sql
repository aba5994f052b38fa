-- Enforcers and control processes of the release before may run while this does, and afterwards.
set local lock_timeout = '30s';

-- What became of a form that was sent, so that sending it again does not act again, and the pages
-- that show a new secret. Only the browser that sent the form has the key to the content.
create table form_results (
    id bytea primary key,
    -- Null while the form is being handled.
    content bytea,
    expires_at timestamptz not null
);

-- What a member has typed on a page, and not saved.
create table drafts (
    member_id text not null references members on delete cascade,
    page text collate "C" not null,
    fields text not null,
    saved_at timestamptz not null,
    primary key (member_id, page)
);

-- Who made it, as the audit log names them.
alter table tokens add created_by text;
update tokens t set created_by = actor from audit a where a.kind = 'token' and a.before is null and a.name = t.id;
alter table portal_sessions add created_by text;

alter table adjustments add withdrawn_at timestamptz;

-- The terms under which a limit refused, and a hash of how it was defined. 0 where that is unknown.
alter table refusals add subscription_id bigint not null default 0, add fingerprint bigint not null default 0,
    drop constraint refusals_pkey,
    add primary key (tenant_id, hour, limit_name, shadow, subscription_id, fingerprint);

-- For a version that was made by changing only the limits of another: that one's number.
alter table plan_versions add copy_of integer;
