-- Enforcers and control processes of the release before may run while this does, and afterwards.
set local lock_timeout = '30s';

-- One key's or one operation's usage, without reading the tenant's. Every operation's id is
-- positive: that condition only keeps the queries which do not state it on the primary key.
create index on usage (key_id, quarter_hour) where key_id <> 0;
create index on usage (tenant_id, operation_id, quarter_hour) where operation_id > 0;

-- An idempotency key that Redis has forgotten may come back with another check, which is billed too.
-- -1 matches any check.
alter table keyed_checks add fingerprint bigint not null default -1,
    drop constraint keyed_checks_pkey, add primary key (tenant_id, key_hash, admitted_at, fingerprint);

-- Reservations that were made for one check under one idempotency key are billed as one. All four
-- are null for any other.
alter table reservations add work_hash bytea, add admitted_at timestamptz, add subscription_id bigint,
    -- In real time: when it was settled or cancelled, or else when it was made.
    add asked_at timestamptz;
create index on reservations (work_hash) where work_hash is not null;

-- A grant belongs to the quota that it names. Those made so far went by `counter_id`, and keep
-- raising the quotas that have it under this subscription, so that no balance changes today.
alter table grants add bound_under bigint;
update grants g set bound_under = (
    select id from subscriptions
    where tenant_id = g.tenant_id and (starts_at <= now() or not scheduled or id = g.subscription_id)
    order by starts_at desc, id desc limit 1
);

-- An old secret is forgotten, unless it was imported: the same file again must not bring it back.
alter table keys add secret_is_imported boolean not null default false;
alter table retired_secrets add is_imported boolean not null default false;
update keys set secret_is_imported = true
where (tenant_id, created_at) in (select tenant_id, at from audit where kind = 'key' and name = 'import');
update retired_secrets set is_imported = true where key_id in (select id from keys where secret_is_imported);
create index on retired_secrets (works_until) where not is_imported;

delete from events where tenant_id in (select id from tenants where deleted_at is not null);
delete from refusals where tenant_id in (select id from tenants where deleted_at is not null);

-- Periods up to here keep the rule for packages and flat fees that they were closed by. Without a
-- default, the column also stops a worker of the release before from closing any more.
alter table books add old_step_rule_until timestamptz;
update books set old_step_rule_until = case when last_cut is null then 'epoch' else closed_until end;
alter table books alter old_step_rule_until set not null;

-- A statement is made from recent periods alone, and from the statements that billed them.
create index on statements (tenant_id, period_end);
create index on statements (tenant_id, period_end) where basis @? '$.line_keys[*] ? (@ starts with "fee/year/")';

-- Usage from before this is late enough to be noted in `late_usage`.
create table late_usage_threshold (
    singleton boolean primary key default true check (singleton),
    at timestamptz not null
);
insert into late_usage_threshold (at) select coalesce(max(closed_until), 'epoch') from books;

-- How far back a tenant's next statement must look. Rows are added and deleted but never updated,
-- so that postings and closings do not wait for each other.
create table late_usage (
    tenant_id bigint not null,
    since timestamptz not null,
    id bigint generated always as identity,
    primary key (tenant_id, since, id)
);
insert into late_usage (tenant_id, since) select tenant_id, 'epoch' from books where last_cut is not null;

create function note_late_usage() returns trigger language plpgsql as $$
begin
    -- Set by what only regroups a day's usage.
    if current_setting('kontingent.same_sums', true) is distinct from 'on' then
        -- The threshold moves only once all who have read it are done.
        perform pg_advisory_xact_lock_shared(7401, 0);
        insert into late_usage (tenant_id, since)
        select tenant_id, min(quarter_hour) from written
        where quarter_hour < (select at from late_usage_threshold limit 1) group by 1;
    end if;
    return null;
end
$$;
create trigger notes_late_inserts after insert on usage
    referencing new table as written for each statement execute function note_late_usage();
create trigger notes_late_updates after update on usage
    referencing new table as written for each statement execute function note_late_usage();
