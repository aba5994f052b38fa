-- Enforcers and control processes of the release before may run while this does, and afterwards.
set local lock_timeout = '30s';

-- The listed prices that an operation was created with. They apply on plan versions that are older
-- than it is, and on later ones that do not have others in `prices`.
alter table operations add first_prices jsonb;
alter table plan_versions add prices jsonb not null default '{}';

-- The tenant's own budget, and its own threshold for `credit.low`.
alter table tenants add budget jsonb, add low_credit jsonb;

create table projects (
    id integer generated always as identity primary key,
    tenant_id bigint not null references tenants,
    name text collate "C" not null,
    limits jsonb not null,
    -- The revision since which all of its quotas and budgets have been counted without a break.
    counted_since bigint not null,
    created_at timestamptz not null,
    -- The row stays, since usage refers to it.
    deleted_at timestamptz,
    revision bigint not null
);
create unique index on projects (tenant_id, name) where deleted_at is null;
create index on projects (tenant_id, id);
create index on projects (revision);

alter table keys add project_id integer references projects;
create index on keys (project_id) where project_id is not null;

-- 0 for usage without a project.
alter table usage add project_id integer not null default 0, drop constraint usage_pkey,
    add primary key (tenant_id, quarter_hour, subscription_id, key_id, operation_id, source, user_id, project_id);
create index on usage (project_id, quarter_hour) where project_id <> 0;
alter table reported_totals add project_id integer;

-- A grant that `lasts` ends at `expires_at`, or never if that is null. Any other ends with its period.
alter table grants add lasts boolean not null default false, add expires_at timestamptz, add price numeric;

create table credits (
    tenant_id bigint not null references tenants,
    id text collate "C" not null,
    amount numeric not null,
    currency text not null,
    price numeric,
    reason text,
    actor text not null,
    created_at timestamptz not null,
    expires_at timestamptz,
    voided_at timestamptz,
    -- What was left then.
    voided numeric,
    -- When a worker next looks whether its end has left the balance low. Null once it has.
    look_at timestamptz,
    position bigint generated always as identity,
    primary key (tenant_id, id)
);
create index on credits (tenant_id, created_at);
create index on credits (tenant_id, position);
create index on credits (look_at) where look_at is not null;

-- The price of a credit or a grant goes on the next statement, as an adjustment does.
alter table adjustments add is_purchase boolean not null default false;

-- What each credit had left after the tenant's last final statement.
alter table books add credit jsonb not null default '{}';
alter table statements add credit jsonb;

create or replace view statement_records as
select s.id, number, public_id as tenant_public_id, period_end, jsonb_build_object(
    'id', s.id, 'number', number, 'tenant', name, 'tenant_id', public_id, 'billing_reference', s.billing_reference,
    'status', 'final', 'period_start', period_start, 'period_end', period_end, 'currency', currency,
    'total', total::text, 'lines', lines, 'usage', usage, 'credit', credit, 'finalized_at', finalized_at
) as statement
from statements s join tenants t on t.id = tenant_id;
