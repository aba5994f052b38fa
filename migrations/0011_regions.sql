-- Empty until a process is given a region.
create table regions (
    name text collate "C" primary key,
    -- It has the tenants without a region, and the Redis of the processes without one.
    is_first boolean not null,
    -- New tenants get it. It is the first, until that is left.
    is_default boolean not null
);
create unique index on regions (is_first) where is_first;

-- Whether a process has served without a region. The first region to be named must then have its Redis.
alter table installation add column has_served boolean not null default true;
alter table installation alter column has_served set default false;

alter table tenants add column region text collate "C",
    -- How often its home has changed. It is part of its keys in Redis.
    add column moves integer not null default 0;

-- How many of a tenant's checks the enforcers of each region have taken, by UTC day.
create table arrivals (
    tenant_id bigint not null,
    day timestamptz not null,
    region text collate "C" not null,
    checks bigint not null,
    primary key (tenant_id, day, region)
);
