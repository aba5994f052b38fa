-- `checked` came from an admission, `reported` from a settlement or an event. `refunded` is
-- subtracted from both.
create type usage_source as enum ('checked', 'reported', 'refunded');

-- No foreign keys, and no sum in an index: a busy second updates thousands of these rows, and the
-- free space keeps each update within its page.
create table usage (
    tenant_id bigint not null,
    quarter_hour timestamptz not null,
    -- Negated for usage from before the tenant's `bill_from`.
    subscription_id bigint not null,
    -- 0 and '' where the check had no key or no user.
    key_id bigint not null,
    requests bigint not null,
    quantity bigint not null,
    units bigint not null,
    operation_id integer not null,
    source usage_source not null,
    user_id text collate "C" not null,
    primary key (tenant_id, quarter_hour, subscription_id, key_id, operation_id, source, user_id)
) with (fillfactor = 70);
create index on usage (tenant_id, user_id, quarter_hour) where user_id <> '';

-- Lines that `usage` would not take.
create table set_aside (
    id bigint generated always as identity primary key,
    at timestamptz not null default now(),
    reason text not null,
    content jsonb not null
);

-- The names of posted segments, which make a repeat harmless.
create table segments (
    writer bigint not null,
    serial bigint not null,
    ends_at timestamptz not null,
    posted_by_writer boolean not null,
    primary key (writer, serial)
);
create index on segments using brin (ends_at);

-- What a worker posted from Redis, kept so that the writer's own posting can replace it.
create table recovered_segments (
    writer bigint not null,
    serial bigint not null,
    partition smallint not null,
    lines jsonb not null,
    primary key (writer, serial, partition),
    foreign key (writer, serial) references segments on delete cascade
);

-- Billed checks that had an idempotency key.
create table keyed_checks (
    tenant_id bigint not null,
    key_hash bytea not null,
    admitted_at timestamptz not null,
    posted_at timestamptz not null default now(),
    primary key (tenant_id, key_hash, admitted_at)
);
create index on keyed_checks using brin (posted_at);

-- Reservations that have ended. One that only expired is not final: it can still be settled.
create table reservations (
    id bytea primary key,
    tenant_id bigint not null,
    billed jsonb not null,
    is_final boolean not null,
    -- Whether its hold is known to be gone from Redis.
    freed boolean not null default false,
    keep_until timestamptz not null
);
create index on reservations (tenant_id) where not freed;
create index on reservations (keep_until);

-- The ids of events and refunds, each with a hash of what it said.
create table events (
    tenant_id bigint not null,
    source usage_source not null,
    id text collate "C" not null,
    content_hash bytea not null,
    primary key (tenant_id, source, id)
);

-- A running sum of `reported` usage for each quota counter that has been settled against, so that
-- a settlement does not add up its whole period again. A missing row is computed from `usage`.
create table reported_totals (
    tenant_id bigint not null,
    filter_hash bytea not null,
    starts_at timestamptz not null,
    ends_at timestamptz not null,
    -- Null matches any.
    key_id bigint,
    user_id text collate "C",
    operation_ids integer[],
    -- Those before a reset, whose usage does not count.
    excluded_subscription_ids bigint[] not null,
    counts text not null,
    total numeric not null,
    primary key (tenant_id, filter_hash)
);
create index on reported_totals (tenant_id, user_id, ends_at);

-- Outside the bill. `tenant_id` is 0 for a guard's refusals of callers without a credential.
create table refusals (
    tenant_id bigint not null,
    hour timestamptz not null,
    limit_name text not null,
    -- A shadow limit would have refused these checks.
    shadow boolean not null,
    checks bigint not null,
    primary key (tenant_id, hour, limit_name, shadow)
);
create index on refusals (hour, tenant_id);

-- Before `until`, a tenant's usage stands at the start of its day instead of in its quarter-hour.
create table rollups (
    tenant_id bigint primary key,
    until timestamptz not null
);

-- The marks of quotas that have made their event, so that each makes only one in a period.
create table quota_alerts (
    tenant_id bigint not null,
    mark_hash bytea not null,
    period_end timestamptz not null,
    primary key (tenant_id, mark_hash)
);
