-- How far a tenant's statements have come.
create table books (
    tenant_id bigint primary key references tenants,
    last_cut jsonb,
    closed_until timestamptz not null,
    -- Why the next one cannot be made.
    failure text
);
create index on books (tenant_id) where failure is not null;

-- A row, as a sequence would leave a gap for each transaction that fails.
create table statement_numbers (
    singleton boolean primary key default true check (singleton),
    last bigint not null
);
insert into statement_numbers (last) values (0);

-- Final ones. Those that are still open are computed when they are read.
create table statements (
    id text primary key,
    number bigint not null unique,
    tenant_id bigint not null references tenants,
    billing_reference text,
    period_start timestamptz not null,
    period_end timestamptz not null,
    currency text,
    total numeric not null,
    lines jsonb not null,
    usage jsonb not null,
    -- All else that is needed to price it again, and to bill later differences against it.
    basis jsonb not null,
    finalized_at timestamptz not null
);
create index on statements (tenant_id, number);
create index on statements (period_end, number);

create view statement_records as
select s.id, number, public_id as tenant_public_id, period_end, jsonb_build_object(
    'id', s.id, 'number', number, 'tenant', name, 'tenant_id', public_id, 'billing_reference', s.billing_reference,
    'status', 'final', 'period_start', period_start, 'period_end', period_end, 'currency', currency,
    'total', total::text, 'lines', lines, 'usage', usage, 'finalized_at', finalized_at
) as statement
from statements s join tenants t on t.id = tenant_id;

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise exception 'a final statement never changes; make an adjustment instead';
end
$$;
create trigger is_final before update or delete or truncate on statements
    for each statement execute function refuse_change();

create table adjustments (
    tenant_id bigint not null references tenants,
    id text collate "C" not null,
    amount numeric not null,
    currency text not null,
    reason text not null,
    actor text not null,
    created_at timestamptz not null,
    -- Null until one has become final with it.
    statement_id text references statements,
    position bigint generated always as identity,
    primary key (tenant_id, id)
);

-- `too_old`: Stripe no longer takes usage of that time. `uncertain`: it may have arrived, and Stripe
-- would no longer know a repeat. `refused`: Stripe will not take it as it is.
create type export_status as enum ('pending', 'delivered', 'refused', 'too_old', 'uncertain', 'dismissed');

-- Our own record of what Stripe has been sent, and is still to be.
create table stripe_exports (
    -- Also a meter event's identifier, and the start of an invoice item's idempotency key.
    id text primary key,
    tenant_id bigint not null references tenants,
    -- Null for a meter event.
    statement_id text references statements,
    period_start timestamptz not null,
    -- Of a meter event.
    units bigint,
    happened_at timestamptz,
    -- An invoice item's fields, but for the customer.
    fields jsonb not null,
    -- From the first attempt that may have arrived on, so that a repeat is the same request.
    customer text,
    unanswered_since timestamptz,
    status export_status not null default 'pending',
    attempts integer not null default 0,
    last_error text,
    created_at timestamptz not null,
    due_at timestamptz not null,
    due_at_real timestamptz not null default now(),
    position bigint generated always as identity unique
);
create index on stripe_exports (tenant_id, period_start);
create index on stripe_exports (status, position) where status <> 'delivered';
