-- Every change to the catalog raises `revision` and stamps the rows that it touches, so that an
-- enforcer can read just what is new. The row's lock also puts the changes in order.
create table installation (
    singleton boolean primary key default true check (singleton),
    -- Part of every Redis key, so that installations can share a Redis.
    id text not null default left(gen_random_uuid()::text, 8),
    partitions smallint not null check (partitions between 1 and 1024),
    revision bigint not null default 0,
    -- The last revision that changed an operation, a guard, an issuer or the gateway's settings.
    shared_revision bigint not null default 0,
    gateway jsonb not null default '{}'
);

-- A restore or a failover can take revisions back, and then use their numbers again. The mark tells
-- an enforcer whether the one that it has in memory is still part of the history.
create table revisions (
    revision bigint primary key,
    mark text not null default gen_random_uuid()
);
insert into revisions values (0);

create table operations (
    id integer generated always as identity primary key,
    name text not null unique,
    definition jsonb not null,
    -- What it costs on plan versions that are older than it is.
    first_cost bigint not null
);

create table plan_versions (
    id integer generated always as identity primary key,
    plan text not null,
    version integer not null,
    definition jsonb not null,
    -- The cost of each operation that the plan had when this version was made.
    costs jsonb not null,
    created_at timestamptz not null,
    revision bigint not null,
    unique (plan, version)
);

create table guards (
    name text primary key,
    definition jsonb not null
);

create table issuers (
    name text primary key,
    definition jsonb not null
);

create type tenant_status as enum ('active', 'suspended');

create table tenants (
    id bigint generated always as identity primary key,
    public_id uuid not null unique default gen_random_uuid(),
    name text not null unique,
    status tenant_status not null,
    display_name text,
    billing_reference text,
    metadata jsonb not null,
    -- Zone, billing day and week start, with each change and when it takes effect.
    calendars jsonb not null,
    -- What a catalog file last gave as its plan, so that the same file does not move it again.
    applied_plan text,
    created_at timestamptz not null,
    revision bigint not null
);
create index on tenants (revision);

-- A tenant's terms over time. Rows are only added; the last one holds.
create table subscriptions (
    id bigint generated always as identity primary key,
    tenant_id bigint not null references tenants,
    plan_version_id integer references plan_versions,
    -- The tenant's own limits.
    limits jsonb not null,
    starts_at timestamptz not null
);
create index on subscriptions (tenant_id, id);

create table keys (
    id bigint primary key check (id > 0),
    tenant_id bigint not null references tenants,
    name text,
    secret_hash bytea not null unique,
    -- The secret's last four characters.
    hint text not null,
    limits jsonb,
    created_at timestamptz not null,
    revoked_at timestamptz,
    revision bigint not null
);
create index on keys (tenant_id);
create index on keys (revision);

create type role as enum ('gateway', 'backend', 'viewer', 'provisioner', 'billing', 'admin');

create table tokens (
    id bigint generated always as identity primary key,
    name text,
    role role not null,
    secret_hash bytea not null unique,
    created_at timestamptz not null,
    revision bigint not null
);

create table audit (
    id bigint generated always as identity primary key,
    at timestamptz not null,
    actor text not null,
    kind text not null,
    name text not null,
    tenant_id bigint references tenants,
    before jsonb,
    after jsonb
);
create index on audit (tenant_id, id);
