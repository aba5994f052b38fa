SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE TYPE public.delivery_status AS ENUM (
    'pending',
    'delivered',
    'failed'
);
CREATE TYPE public.export_status AS ENUM (
    'pending',
    'delivered',
    'refused',
    'too_old',
    'uncertain',
    'dismissed'
);
CREATE TYPE public.role AS ENUM (
    'gateway',
    'backend',
    'viewer',
    'provisioner',
    'billing',
    'admin'
);
CREATE TYPE public.tenant_status AS ENUM (
    'active',
    'suspended'
);
CREATE TYPE public.usage_source AS ENUM (
    'checked',
    'reported',
    'refunded'
);
CREATE FUNCTION public.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    raise exception 'a final statement never changes; make an adjustment instead';
end
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.adjustments (
    tenant_id bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    amount numeric NOT NULL,
    currency text NOT NULL,
    reason text NOT NULL,
    actor text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    statement_id text,
    "position" bigint NOT NULL
);
ALTER TABLE public.adjustments ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.adjustments_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.audit (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    actor text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    tenant_id bigint,
    before jsonb,
    after jsonb
);
ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.books (
    tenant_id bigint NOT NULL,
    last_cut jsonb,
    closed_until timestamp with time zone NOT NULL,
    failure text
);
CREATE TABLE public.deliveries (
    webhook_id text NOT NULL,
    id text NOT NULL,
    type text NOT NULL,
    tenant_id bigint,
    data jsonb NOT NULL,
    created_at timestamp with time zone NOT NULL,
    status public.delivery_status DEFAULT 'pending'::public.delivery_status NOT NULL,
    attempts jsonb DEFAULT '[]'::jsonb NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone NOT NULL,
    due_at_real timestamp with time zone DEFAULT now() NOT NULL,
    leased_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    "position" bigint NOT NULL
);
ALTER TABLE public.deliveries ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.deliveries_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.events (
    tenant_id bigint NOT NULL,
    source public.usage_source NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    content_hash bytea NOT NULL
);
CREATE TABLE public.grants (
    tenant_id bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    limit_name text NOT NULL,
    counter_id bigint NOT NULL,
    period_start timestamp with time zone NOT NULL,
    period_end timestamp with time zone,
    subscription_id bigint NOT NULL,
    count bigint NOT NULL,
    reason text,
    created_at timestamp with time zone NOT NULL,
    "position" bigint NOT NULL
);
ALTER TABLE public.grants ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.grants_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.guards (
    name text NOT NULL,
    definition jsonb NOT NULL
);
CREATE TABLE public.installation (
    singleton boolean DEFAULT true NOT NULL,
    id text DEFAULT "left"((gen_random_uuid())::text, 8) NOT NULL,
    partitions smallint NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    shared_revision bigint DEFAULT 0 NOT NULL,
    gateway jsonb DEFAULT '{}'::jsonb NOT NULL,
    CONSTRAINT installation_partitions_check CHECK (((partitions >= 1) AND (partitions <= 1024))),
    CONSTRAINT installation_singleton_check CHECK (singleton)
);
CREATE TABLE public.issuers (
    name text NOT NULL,
    definition jsonb NOT NULL
);
CREATE TABLE public.key_uses (
    key_id bigint NOT NULL,
    last_used_at timestamp with time zone NOT NULL
);
CREATE TABLE public.keyed_checks (
    tenant_id bigint NOT NULL,
    key_hash bytea NOT NULL,
    admitted_at timestamp with time zone NOT NULL,
    posted_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.keys (
    id bigint NOT NULL,
    tenant_id bigint NOT NULL,
    name text,
    description text,
    secret_hash bytea NOT NULL,
    hint text NOT NULL,
    limits jsonb,
    operations jsonb,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    "position" bigint NOT NULL,
    revision bigint NOT NULL,
    CONSTRAINT keys_id_check CHECK ((id > 0))
);
ALTER TABLE public.keys ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.keys_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.members (
    id text NOT NULL,
    email text NOT NULL,
    name text,
    role public.role NOT NULL,
    password_hash text,
    invitation_hash bytea,
    invitation_expires_at timestamp with time zone,
    totp_secret bytea,
    totp_step bigint,
    recovery_code_hashes bytea[] DEFAULT '{}'::bytea[] NOT NULL,
    created_at timestamp with time zone NOT NULL,
    last_signed_in_at timestamp with time zone,
    "position" bigint NOT NULL
);
ALTER TABLE public.members ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.members_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.operations (
    id integer NOT NULL,
    name text NOT NULL,
    definition jsonb NOT NULL,
    first_cost bigint NOT NULL
);
ALTER TABLE public.operations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.operations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.plan_versions (
    id integer NOT NULL,
    plan text NOT NULL,
    version integer NOT NULL,
    definition jsonb NOT NULL,
    costs jsonb NOT NULL,
    created_at timestamp with time zone NOT NULL,
    revision bigint NOT NULL
);
ALTER TABLE public.plan_versions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.plan_versions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.portal_sessions (
    secret_hash bytea NOT NULL,
    tenant_id bigint NOT NULL,
    rights jsonb NOT NULL,
    is_entered boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE public.quota_alerts (
    tenant_id bigint NOT NULL,
    mark_hash bytea NOT NULL,
    period_end timestamp with time zone NOT NULL
);
CREATE TABLE public.recovered_segments (
    writer bigint NOT NULL,
    serial bigint NOT NULL,
    partition smallint NOT NULL,
    lines jsonb NOT NULL
);
CREATE TABLE public.refusals (
    tenant_id bigint NOT NULL,
    hour timestamp with time zone NOT NULL,
    limit_name text NOT NULL,
    shadow boolean NOT NULL,
    checks bigint NOT NULL
);
CREATE TABLE public.reported_totals (
    tenant_id bigint NOT NULL,
    filter_hash bytea NOT NULL,
    starts_at timestamp with time zone NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    key_id bigint,
    user_id text COLLATE pg_catalog."C",
    operation_ids integer[],
    excluded_subscription_ids bigint[] NOT NULL,
    counts text NOT NULL,
    total numeric NOT NULL
);
CREATE TABLE public.reservations (
    id bytea NOT NULL,
    tenant_id bigint NOT NULL,
    billed jsonb NOT NULL,
    is_final boolean NOT NULL,
    freed boolean DEFAULT false NOT NULL,
    keep_until timestamp with time zone NOT NULL
);
CREATE TABLE public.retired_secrets (
    secret_hash bytea NOT NULL,
    key_id bigint NOT NULL,
    works_until timestamp with time zone NOT NULL
);
CREATE TABLE public.revisions (
    revision bigint NOT NULL,
    mark text DEFAULT gen_random_uuid() NOT NULL
);
CREATE TABLE public.rollups (
    tenant_id bigint NOT NULL,
    until timestamp with time zone NOT NULL
);
CREATE TABLE public.segments (
    writer bigint NOT NULL,
    serial bigint NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    posted_by_writer boolean NOT NULL
);
CREATE TABLE public.sessions (
    secret_hash bytea NOT NULL,
    member_id text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE public.set_aside (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    reason text NOT NULL,
    content jsonb NOT NULL
);
ALTER TABLE public.set_aside ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.set_aside_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.statement_numbers (
    singleton boolean DEFAULT true NOT NULL,
    last bigint NOT NULL,
    CONSTRAINT statement_numbers_singleton_check CHECK (singleton)
);
CREATE TABLE public.statements (
    id text NOT NULL,
    number bigint NOT NULL,
    tenant_id bigint NOT NULL,
    billing_reference text,
    period_start timestamp with time zone NOT NULL,
    period_end timestamp with time zone NOT NULL,
    currency text,
    total numeric NOT NULL,
    lines jsonb NOT NULL,
    usage jsonb NOT NULL,
    basis jsonb NOT NULL,
    finalized_at timestamp with time zone NOT NULL
);
CREATE TABLE public.tenants (
    id bigint NOT NULL,
    public_id text NOT NULL,
    name text COLLATE pg_catalog."C",
    status public.tenant_status NOT NULL,
    display_name text,
    billing_reference text,
    metadata jsonb NOT NULL,
    calendars jsonb NOT NULL,
    applied_plan jsonb,
    caps jsonb NOT NULL,
    stripe jsonb NOT NULL,
    last_subscription_id bigint NOT NULL,
    bill_from timestamp with time zone NOT NULL,
    created_at timestamp with time zone NOT NULL,
    deleted_at timestamp with time zone,
    close_at timestamp with time zone,
    revision bigint NOT NULL
);
CREATE VIEW public.statement_records AS
 SELECT s.id,
    s.number,
    t.public_id AS tenant_public_id,
    s.period_end,
    jsonb_build_object('id', s.id, 'number', s.number, 'tenant', t.name, 'tenant_id', t.public_id, 'billing_reference', s.billing_reference, 'status', 'final', 'period_start', s.period_start, 'period_end', s.period_end, 'currency', s.currency, 'total', (s.total)::text, 'lines', s.lines, 'usage', s.usage, 'finalized_at', s.finalized_at) AS statement
   FROM (public.statements s
     JOIN public.tenants t ON ((t.id = s.tenant_id)));
CREATE TABLE public.stripe_exports (
    id text NOT NULL,
    tenant_id bigint NOT NULL,
    statement_id text,
    period_start timestamp with time zone NOT NULL,
    units bigint,
    happened_at timestamp with time zone,
    fields jsonb NOT NULL,
    customer text,
    unanswered_since timestamp with time zone,
    status public.export_status DEFAULT 'pending'::public.export_status NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    last_error text,
    created_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    due_at_real timestamp with time zone DEFAULT now() NOT NULL,
    "position" bigint NOT NULL
);
ALTER TABLE public.stripe_exports ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.stripe_exports_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.subscriptions (
    tenant_id bigint NOT NULL,
    id bigint NOT NULL,
    given_id text,
    cause text NOT NULL,
    starts_at timestamp with time zone NOT NULL,
    scheduled boolean NOT NULL,
    plan_version_id integer,
    limits jsonb NOT NULL,
    sets_limits boolean NOT NULL,
    pricing jsonb,
    reset_usage boolean NOT NULL,
    announced boolean NOT NULL
);
CREATE VIEW public.tenant_records AS
 SELECT t.id,
    t.name,
    (to_jsonb(t.*) || jsonb_build_object('timeline', ( SELECT jsonb_agg(s.* ORDER BY s.starts_at, s.id) AS jsonb_agg
           FROM public.subscriptions s
          WHERE (s.tenant_id = t.id)))) AS record
   FROM public.tenants t;
ALTER TABLE public.tenants ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.tenants_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tokens (
    id text NOT NULL,
    name text,
    role public.role NOT NULL,
    secret_hash bytea NOT NULL,
    hint text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    "position" bigint NOT NULL,
    revision bigint NOT NULL
);
ALTER TABLE public.tokens ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tokens_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.usage (
    tenant_id bigint NOT NULL,
    quarter_hour timestamp with time zone NOT NULL,
    subscription_id bigint NOT NULL,
    key_id bigint NOT NULL,
    requests bigint NOT NULL,
    quantity bigint NOT NULL,
    units bigint NOT NULL,
    operation_id integer NOT NULL,
    source public.usage_source NOT NULL,
    user_id text NOT NULL COLLATE pg_catalog."C"
)
WITH (fillfactor='70');
CREATE TABLE public.webhooks (
    id text NOT NULL,
    url text NOT NULL,
    events text[],
    description text,
    enabled boolean NOT NULL,
    secret bytea NOT NULL,
    created_at timestamp with time zone NOT NULL,
    "position" bigint NOT NULL
);
ALTER TABLE public.webhooks ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.webhooks_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public._sqlx_migrations VALUES
	(1, 'catalog', '2026-12-27 12:27:08.590005+00', true, '\xf0478f68d3299eae4a64dad7978a3788d4a253ae6b25789fdc3e72a780794040bc03a8b210cefa83d6636d8163de768f', 50974451),
	(2, 'ledger', '2026-12-27 12:27:08.641643+00', true, '\x222fab0b173c04e8b4eead23515f67b0691f7d950d0c236893365d421a89accebc2024d4a5a751d710d64ae32b3f011b', 20334965),
	(3, 'statements', '2026-12-27 12:27:08.662444+00', true, '\xe1908ea0c20030b91283cbe0623722d140d5b5357187c1b44c8e2248843e837af4775016c0cd47143a68cc31864c5a2f', 13914832);
INSERT INTO public.adjustments OVERRIDING SYSTEM VALUE VALUES
	(1, 'adj_ea4a078b18189e70', -10.00, 'EUR', 'Outage', 'token tok_6af42fc6f465f085', '2027-01-10 09:30:00+00', 'stm_adcde810ada87bef_366887fa795e', 1),
	(1, 'adj_1f214ea4449cb8b6', -10.00, 'EUR', 'Outage', 'token tok_6af42fc6f465f085', '2027-06-10 12:00:00+00', NULL, 2);
INSERT INTO public.audit OVERRIDING SYSTEM VALUE VALUES
	(1, '2027-01-04 00:00:00+00', 'command line', 'operation', 'export', NULL, NULL, '{"cost": 5, "routes": ["POST /v1/exports"]}'),
	(2, '2027-01-04 00:00:00+00', 'command line', 'operation', 'job', NULL, NULL, '{"cost": 1, "reserve": "1d"}'),
	(3, '2027-01-04 00:00:00+00', 'command line', 'operation', 'search', NULL, NULL, '{"cost": 1, "routes": ["GET /v1/search"]}'),
	(4, '2027-01-04 00:00:00+00', 'command line', 'guard', 'strangers', NULL, NULL, '{"max": 30, "per": ["ip"], "type": "token_bucket", "window": "1m"}'),
	(5, '2027-01-04 00:00:00+00', 'command line', 'issuer', 'sso', NULL, NULL, '{"issuer": "https://sso.example.com", "audience": "api", "algorithms": ["EdDSA"], "public_key": "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEAU09ZvRdFrp8fHTBVDOWwxBiucpTIqKIN8Ze0l648iyc=\n-----END PUBLIC KEY-----\n", "tenant_claim": "org"}'),
	(6, '2027-01-04 00:00:00+00', 'command line', 'plan', 'free', NULL, NULL, '{"costs": {"job": 1, "export": 5, "search": 1}, "limits": {"monthly": {"max": 100, "type": "quota", "period": "month"}}, "version": 1}'),
	(7, '2027-01-04 00:00:00+00', 'command line', 'plan', 'prepaid', NULL, NULL, '{"costs": {"job": 1, "export": 5, "search": 1}, "limits": {"credit": {"max": 0, "type": "quota", "period": "lifetime", "operations": ["job", "search"]}}, "version": 1}'),
	(8, '2027-01-04 00:00:00+00', 'command line', 'plan', 'team', NULL, NULL, '{"costs": {"job": 1, "export": 5, "search": 1}, "limits": {"each": {"max": 30000, "per": ["user"], "type": "quota", "period": "day"}, "jobs": {"max": 2, "type": "concurrency", "operations": ["job"]}, "burst": {"max": 1000, "type": "token_bucket", "window": "1h"}, "ceiling": {"max": 80000, "type": "quota", "period": "month"}, "monthly": {"max": 50000, "type": "quota", "period": "month", "alert_at": [10]}}, "pricing": {"fee": "49.00", "charges": {"usage": {"size": 10000, "model": "package", "price": "50"}}, "currency": "EUR"}, "version": 1}'),
	(9, '2027-01-04 00:00:00+00', 'command line', 'plan', 'yearly', NULL, NULL, '{"costs": {"job": 1, "export": 5, "search": 1}, "pricing": {"fee": "1200", "charges": {"usage": {"model": "graduated", "tiers": [{"price": "0", "up_to": 10}, {"price": "0.5", "flat_fee": "3"}]}}, "minimum": "150", "currency": "USD", "fee_every": "year"}, "version": 1}'),
	(10, '2027-01-04 00:00:00+00', 'command line', 'tenant', 'acme', 1, NULL, '{"caps": {}, "plan": "free@1", "limits": {}, "status": "active", "stripe": "invoice_items", "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 1, "display_name": null, "usage_reset_at": null, "billing_reference": "cus_1"}'),
	(11, '2027-01-04 00:00:00+00', 'command line', 'tenant', 'globex', 2, NULL, '{"caps": {}, "plan": "yearly@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {"region": "east"}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15, "display_name": null, "usage_reset_at": null, "billing_reference": null}'),
	(13, '2027-01-04 00:00:00+00', 'command line', 'tenant', 'initech', 4, NULL, '{"caps": {}, "plan": "prepaid@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 20, "display_name": null, "usage_reset_at": null, "billing_reference": null}'),
	(14, '2027-01-04 00:00:00+00', 'command line', 'tenant', 'umbrella', 5, NULL, '{"caps": {}, "plan": "free@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 25, "display_name": null, "usage_reset_at": null, "billing_reference": null}'),
	(15, '2027-01-04 00:00:00+00', 'command line', 'token', 'tok_1d2c6b46b0b7c868', NULL, NULL, '{"id": "tok_1d2c6b46b0b7c868", "hint": "PY6m", "name": null, "role": "gateway", "created_at": "2027-01-04T00:00:00Z", "expires_at": null, "revoked_at": null}'),
	(16, '2027-01-04 00:00:00+00', 'command line', 'token', 'tok_a74f3b873a12bb47', NULL, NULL, '{"id": "tok_a74f3b873a12bb47", "hint": "tzi2", "name": null, "role": "backend", "created_at": "2027-01-04T00:00:00Z", "expires_at": null, "revoked_at": null}'),
	(17, '2027-01-04 00:00:00+00', 'command line', 'token', 'tok_6af42fc6f465f085', NULL, NULL, '{"id": "tok_6af42fc6f465f085", "hint": "LJPm", "name": null, "role": "admin", "created_at": "2027-01-04T00:00:00Z", "expires_at": null, "revoked_at": null}'),
	(18, '2027-01-04 00:00:00+00', 'command line', 'key', 'key_6047110bf00cbb3b', 1, NULL, '{"id": "key_6047110bf00cbb3b", "hint": "qlXj", "name": "first", "limits": null, "created_at": "2027-01-04T00:00:00Z", "expires_at": null, "operations": null, "revoked_at": null, "description": null, "last_used_at": null, "previous_secret_expires_at": null}'),
	(19, '2027-01-04 00:00:00+00', 'token tok_6af42fc6f465f085', 'grant', 'grt_45639c3f56c1c0ee', 4, NULL, '{"id": "grt_45639c3f56c1c0ee", "count": 1000, "limit": "credit", "reason": null, "created_at": "2027-01-04T00:00:00Z", "period_end": null, "period_start": "1970-01-01T00:00:00Z"}'),
	(20, '2027-01-10 09:30:00+00', 'token tok_6af42fc6f465f085', 'tenant', 'acme', 1, '{"caps": {}, "plan": "free@1", "limits": {}, "status": "active", "stripe": "invoice_items", "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 1, "display_name": null, "usage_reset_at": null, "billing_reference": "cus_1"}', '{"caps": {}, "plan": "team@1", "limits": {}, "status": "active", "stripe": "invoice_items", "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 1, "display_name": null, "usage_reset_at": null, "billing_reference": "cus_1"}'),
	(21, '2027-01-10 09:30:00+00', 'token tok_6af42fc6f465f085', 'tenant', 'umbrella', 5, '{"caps": {}, "plan": "free@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 25, "display_name": null, "usage_reset_at": null, "billing_reference": null}', '{"caps": {}, "plan": "prepaid@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 25, "display_name": null, "usage_reset_at": null, "billing_reference": null}'),
	(22, '2027-01-10 09:30:00+00', 'token tok_6af42fc6f465f085', 'grant', 'grt_ff587eb38fe7af5d', 5, NULL, '{"id": "grt_ff587eb38fe7af5d", "count": 590, "limit": "credit", "reason": null, "created_at": "2027-01-10T09:30:00Z", "period_end": null, "period_start": "1970-01-01T00:00:00Z"}'),
	(12, '2027-01-04 00:00:00+00', 'command line', 'tenant', 'ten_1f3b06df44badd5f', 3, NULL, NULL),
	(24, '2027-01-10 09:30:00+00', 'token tok_6af42fc6f465f085', 'tenant', 'ten_1f3b06df44badd5f', 3, '{}', NULL),
	(23, '2027-01-10 09:30:00+00', 'token tok_6af42fc6f465f085', 'adjustment', 'adj_ea4a078b18189e70', 1, NULL, '{"id": "adj_ea4a078b18189e70", "actor": "token tok_6af42fc6f465f085", "amount": "-10.00", "reason": "Outage", "currency": "EUR", "created_at": "2027-01-10T09:30:00Z", "statement_id": null}'),
	(25, '2027-01-10 09:30:00+00', 'token tok_6af42fc6f465f085', 'tenant', 'initech', 4, '{"caps": {}, "plan": "prepaid@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 20, "display_name": null, "usage_reset_at": null, "billing_reference": null}', '{"caps": {}, "plan": "prepaid@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 20, "display_name": null, "usage_reset_at": "2027-01-10T09:30:00Z", "billing_reference": null}'),
	(26, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'adjustment', 'adj_1f214ea4449cb8b6', 1, NULL, '{"id": "adj_1f214ea4449cb8b6", "actor": "token tok_6af42fc6f465f085", "amount": "-10.00", "reason": "Outage", "currency": "EUR", "created_at": "2027-06-10T12:00:00Z", "statement_id": null}'),
	(27, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'tenant', 'globex', 2, '{"caps": {}, "plan": "yearly@1", "limits": {}, "status": "active", "stripe": null, "pending": [], "pricing": null, "metadata": {"region": "east"}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15, "display_name": null, "usage_reset_at": null, "billing_reference": null}', '{"caps": {}, "plan": "yearly@1", "limits": {}, "status": "active", "stripe": null, "pending": [{"at": "2027-09-01T00:00:00Z", "plan": null, "limits": null, "pricing": null, "reset_usage": false}], "pricing": null, "metadata": {"region": "east"}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15, "display_name": null, "usage_reset_at": null, "billing_reference": null}'),
	(28, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'webhook', 'whk_a2e4bdeffbbaa248', NULL, NULL, '{"id": "whk_a2e4bdeffbbaa248", "url": "http://127.0.0.1:45207/", "events": null, "enabled": true, "created_at": "2027-06-10T12:00:00Z", "description": null}'),
	(29, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'member', 'finance@example.com', NULL, NULL, '{"id": "mem_4cac7fde50948efd", "name": null, "role": "billing", "email": "finance@example.com", "has_totp": false, "created_at": "2027-06-10T12:00:00Z", "has_password": false, "last_signed_in_at": null, "invitation_expires_at": "2027-06-17T12:00:00Z"}'),
	(30, '2027-06-10 12:00:00+00', 'member finance@example.com', 'member', 'finance@example.com', NULL, '{"id": "mem_4cac7fde50948efd", "name": null, "role": "billing", "email": "finance@example.com", "has_totp": false, "created_at": "2027-06-10T12:00:00Z", "has_password": false, "last_signed_in_at": null, "invitation_expires_at": "2027-06-17T12:00:00Z"}', '{"id": "mem_4cac7fde50948efd", "name": null, "role": "billing", "email": "finance@example.com", "has_totp": false, "created_at": "2027-06-10T12:00:00Z", "has_password": true, "last_signed_in_at": null, "invitation_expires_at": null}'),
	(31, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'portal_session', 'acme', 1, NULL, '{"manage_caps": true, "manage_keys": false}'),
	(32, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'key', 'key_57f1fe47e45d72c3', 1, NULL, '{"id": "key_57f1fe47e45d72c3", "hint": "X2Ur", "name": "old", "limits": null, "created_at": "2027-06-10T12:00:00Z", "expires_at": null, "operations": null, "revoked_at": null, "description": null, "last_used_at": null, "previous_secret_expires_at": null}'),
	(33, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'key', 'key_57f1fe47e45d72c3', 1, '{"id": "key_57f1fe47e45d72c3", "hint": "X2Ur", "name": "old", "limits": null, "created_at": "2027-06-10T12:00:00Z", "expires_at": null, "operations": null, "revoked_at": null, "description": null, "last_used_at": null, "previous_secret_expires_at": null}', '{"id": "key_57f1fe47e45d72c3", "hint": "kkpl", "name": "old", "limits": null, "created_at": "2027-06-10T12:00:00Z", "expires_at": null, "operations": null, "revoked_at": null, "description": null, "last_used_at": null, "previous_secret_expires_at": "2027-08-09T12:00:00Z"}'),
	(34, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'grant', 'grt_624054dcf5d65a81', 1, NULL, '{"id": "grt_624054dcf5d65a81", "count": 5000, "limit": "monthly", "reason": null, "created_at": "2027-06-10T12:00:00Z", "period_end": "2027-07-01T00:00:00Z", "period_start": "2027-06-01T00:00:00Z"}'),
	(35, '2027-06-10 12:00:00+00', 'token tok_6af42fc6f465f085', 'tenant', 'acme', 1, '{"caps": {}, "plan": "team@1", "limits": {}, "status": "active", "stripe": "invoice_items", "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 1, "display_name": null, "usage_reset_at": null, "billing_reference": "cus_1"}', '{"caps": {"cap.month.units": 70000}, "plan": "team@1", "limits": {}, "status": "active", "stripe": "invoice_items", "pending": [], "pricing": null, "metadata": {}, "bill_from": "2027-01-04T00:00:00Z", "starts_at": "2027-01-04T00:00:00Z", "time_zone": "UTC", "week_start": "monday", "billing_day": 1, "display_name": null, "usage_reset_at": null, "billing_reference": "cus_1"}');
INSERT INTO public.books VALUES
	(3, '{"at": "2027-06-01T00:00:00Z", "occasion": "period_end", "subscription": null}', '2027-06-01 00:00:00+00', NULL),
	(2, '{"at": "2027-05-14T15:00:00Z", "occasion": "period_end", "subscription": null}', '2027-05-14 15:00:00+00', NULL),
	(4, '{"at": "2027-05-20T00:00:00Z", "occasion": "period_end", "subscription": null}', '2027-05-20 00:00:00+00', NULL),
	(5, '{"at": "2027-05-25T00:00:00Z", "occasion": "period_end", "subscription": null}', '2027-05-25 00:00:00+00', NULL),
	(1, '{"at": "2027-06-01T00:00:00Z", "occasion": "period_end", "subscription": null}', '2027-06-01 00:00:00+00', NULL);
INSERT INTO public.deliveries OVERRIDING SYSTEM VALUE VALUES
	('whk_a2e4bdeffbbaa248', 'evt_3fbfc0b1e32a1f33', 'key.created', 1, '{"name": "old", "key_id": "key_57f1fe47e45d72c3", "tenant": "acme", "tenant_id": "ten_adcde810ada87bef"}', '2027-06-10 12:00:00+00', 'pending', '[]', 0, '2027-06-10 12:00:00+00', '2026-12-27 12:27:35.985525+00', '-infinity', 1),
	('whk_a2e4bdeffbbaa248', 'evt_930b0ef7aba48927', 'quota.alert', 1, '{"max": 55000, "mode": "enforce", "used": 6029, "user": null, "limit": "monthly", "counts": "units", "key_id": null, "period": "month", "tenant": "acme", "percent": 10, "operation": null, "resets_at": "2027-07-01T00:00:00Z", "tenant_id": "ten_adcde810ada87bef"}', '2027-06-10 12:00:00+00', 'pending', '[]', 0, '2027-06-10 12:00:00+00', '2026-12-27 12:27:36.189414+00', '-infinity', 2);
INSERT INTO public.events VALUES
	(2, 'reported', '12936307030592799103', '\x9f3f544e86a74de3e92c8db70ffad6e0'),
	(4, 'reported', '6679324672300826560', '\x9f3f544e86a74de3e92c8db70ffad6e0'),
	(5, 'reported', '8832747225479174867', '\x10e042b72f72aebec3fd1ebf9632a9d3'),
	(2, 'refunded', '10842535732272059360', '\xb586da97e9b4e125f6952d6a07dc8fa1'),
	(1, 'reported', 'job-1', '\x965428d7408c6e6453bae8fb11179d4d'),
	(2, 'reported', '14782260256384303427', '\x0c47df796b4febecb864993dba6bb8ba');
INSERT INTO public.grants OVERRIDING SYSTEM VALUE VALUES
	(4, 'grt_45639c3f56c1c0ee', 'credit', 45913660301568, '1970-01-01 00:00:00+00', NULL, 1, 1000, NULL, '2027-01-04 00:00:00+00', 1),
	(5, 'grt_ff587eb38fe7af5d', 'credit', 45913660301568, '1970-01-01 00:00:00+00', NULL, 2, 590, NULL, '2027-01-10 09:30:00+00', 2),
	(1, 'grt_624054dcf5d65a81', 'monthly', 33621652283939, '2027-06-01 00:00:00+00', '2027-07-01 00:00:00+00', 2, 5000, NULL, '2027-06-10 12:00:00+00', 3);
INSERT INTO public.guards VALUES
	('strangers', '{"max": 30, "per": ["ip"], "type": "token_bucket", "window": "1m"}');
INSERT INTO public.installation VALUES
	(true, 'ff5316a9', 64, 22, 15, '{"key_from": ["header:x-api-key", "authorization:Bearer"], "trusted_proxies": 0}');
INSERT INTO public.issuers VALUES
	('sso', '{"issuer": "https://sso.example.com", "audience": "api", "algorithms": ["EdDSA"], "public_key": "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEAU09ZvRdFrp8fHTBVDOWwxBiucpTIqKIN8Ze0l648iyc=\n-----END PUBLIC KEY-----\n", "tenant_claim": "org"}');
INSERT INTO public.key_uses VALUES
	(6937532493957217083, '2027-06-10 12:00:00+00');
INSERT INTO public.keyed_checks VALUES
	(1, '\x6d677ad01e26aa6d9a5e8389becc774d', '2027-06-10 12:00:00+00', '2026-12-27 12:27:36.093444+00');
INSERT INTO public.keys OVERRIDING SYSTEM VALUE VALUES
	(6937532493957217083, 1, 'first', NULL, '\xc18abfc668635540c3f655ea885150ee91e81b8656558d7d082145da22c108ae', 'qlXj', NULL, NULL, '2027-01-04 00:00:00+00', NULL, NULL, 1, 5),
	(6337125735414461123, 1, 'old', NULL, '\x7fb99c34d021a25e21809c73eac302e041dd7c4198ad1faaced9199e6af2e72f', 'kkpl', NULL, NULL, '2027-06-10 12:00:00+00', NULL, NULL, 2, 20);
INSERT INTO public.members OVERRIDING SYSTEM VALUE VALUES
	('mem_4cac7fde50948efd', 'finance@example.com', NULL, 'billing', '$argon2id$v=19$m=19456,t=2,p=1$LsLEX8tmie7Sj8C7p5fwXw$wJ6U44oMxcsSb0c2neMsJp7uBuBptOIQ2SNKuCsHX+0', NULL, NULL, NULL, NULL, '{}', '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', 1);
INSERT INTO public.operations OVERRIDING SYSTEM VALUE VALUES
	(1, 'job', '{"cost": 1, "reserve": "1d"}', 1),
	(2, 'export', '{"cost": 5, "routes": ["POST /v1/exports"]}', 5),
	(3, 'search', '{"cost": 1, "routes": ["GET /v1/search"]}', 1);
INSERT INTO public.plan_versions OVERRIDING SYSTEM VALUE VALUES
	(1, 'free', 1, '{"limits": {"monthly": {"max": 100, "type": "quota", "period": "month"}}}', '{"job": 1, "export": 5, "search": 1}', '2027-01-04 00:00:00+00', 1),
	(2, 'prepaid', 1, '{"limits": {"credit": {"max": 0, "type": "quota", "period": "lifetime", "operations": ["job", "search"]}}}', '{"job": 1, "export": 5, "search": 1}', '2027-01-04 00:00:00+00', 1),
	(3, 'team', 1, '{"limits": {"each": {"max": 30000, "per": ["user"], "type": "quota", "period": "day"}, "jobs": {"max": 2, "type": "concurrency", "operations": ["job"]}, "burst": {"max": 1000, "type": "token_bucket", "window": "1h"}, "ceiling": {"max": 80000, "type": "quota", "period": "month"}, "monthly": {"max": 50000, "type": "quota", "period": "month", "alert_at": [10]}}, "pricing": {"fee": "49.00", "charges": {"usage": {"size": 10000, "model": "package", "price": "50"}}, "currency": "EUR"}}', '{"job": 1, "export": 5, "search": 1}', '2027-01-04 00:00:00+00', 1),
	(4, 'yearly', 1, '{"pricing": {"fee": "1200", "charges": {"usage": {"model": "graduated", "tiers": [{"price": "0", "up_to": 10}, {"price": "0.5", "flat_fee": "3"}]}}, "minimum": "150", "currency": "USD", "fee_every": "year"}}', '{"job": 1, "export": 5, "search": 1}', '2027-01-04 00:00:00+00', 1);
INSERT INTO public.portal_sessions VALUES
	('\x5140abafcfbedc865053cc4af1f07809192ca4eec817b04f33312a6200c87436', 1, '{"manage_caps": true, "manage_keys": false}', false, '2027-06-10 12:05:00+00');
INSERT INTO public.quota_alerts VALUES
	(1, '\x6f668103aa0dd7a0db8dbbb09af2bb36', '2027-07-01 00:00:00+00');
INSERT INTO public.recovered_segments VALUES
	(215391939316592652, 1, 0, '[]'),
	(2918392514086268996, 1, 0, '[{"at": 1812628800000, "items": [{"amount": {"units": 4, "quantity": 4, "requests": 1}, "operation": 3}], "account": {"key": 6937532493957217083, "user": "ada", "tenant": 1, "subscription": 2}}]');
INSERT INTO public.refusals VALUES
	(1, '2027-01-04 00:00:00+00', 'monthly', false, 1);
INSERT INTO public.reported_totals VALUES
	(4, '\x55c446285966923752e781ba6f7b51e9', '1970-01-01 00:00:00+00', '9000-01-01 00:00:00+00', NULL, NULL, '{1,3}', '{}', 'units', 400),
	(1, '\xec8486e14056bb982a0e465083fc3441', '2027-06-10 00:00:00+00', '2027-06-11 00:00:00+00', NULL, 'ada', NULL, '{}', 'units', 6000),
	(1, '\x2ba5f5b382a160c6e6a749a94a0ed35f', '2027-06-01 00:00:00+00', '2027-07-01 00:00:00+00', NULL, NULL, NULL, '{}', 'units', 6015),
	(1, '\x96a1008bb7dcc79bc8f45d4b99de58af', '2027-06-10 00:00:00+00', '2027-06-11 00:00:00+00', 6937532493957217083, '', NULL, '{}', 'units', 15);
INSERT INTO public.reservations VALUES
	('\x423dad168f5527017dfe1ffc97773a78', 1, '[{"amount": {"units": 15, "quantity": 15, "requests": 1}, "operation": 1}]', true, true, '2027-07-16 12:00:00+00');
INSERT INTO public.retired_secrets VALUES
	('\xf61075f76b64ea74e491b5710c5e861d5aa3c8538ec48a8436637b9ba815aad8', 6337125735414461123, '2027-08-09 12:00:00+00');
INSERT INTO public.revisions VALUES
	(0, 'd1b8cc15-b6ea-4807-8389-93579e870fb2'),
	(1, '77ea0afb-e1a8-4c94-b539-f3ac84236ffc'),
	(2, 'de1bdb9f-4df1-4615-ab34-fbd06cf6d630'),
	(3, '10c08751-d7f8-4ec8-8e9c-c9b23f48ca62'),
	(4, '905fa719-4a8c-4b0f-a561-732a4358efd1'),
	(5, '8d68f36e-0aef-4732-8586-07e9bcc7427c'),
	(6, 'd5c018c7-f03f-41f1-9669-ab58507e893a'),
	(7, 'a73a9659-6a7c-4c4b-9cab-df23af224cbd'),
	(8, '3e6c29ac-31b1-4774-9dcf-5f4b857684b6'),
	(9, '35e52903-8526-4fef-ba44-2bb268a98633'),
	(10, '9220bd35-4e72-4b9a-8c7d-3021340ca230'),
	(11, 'cf9aac82-3278-45f4-8d52-9ee22b241e5c'),
	(12, '340b0f61-629b-421b-975a-3a96f12c121c'),
	(13, 'fd72cacc-4630-482c-8db5-f8a670dd2c87'),
	(14, '8fc3f5d2-b731-40e7-a2ef-d0b12edcec6f'),
	(15, 'fd13a9ab-234a-4b54-a142-e5801cdf0f27'),
	(16, '09c693cd-8ad7-4c2c-a752-04d0eacd7db1'),
	(17, 'd81bd774-abfc-4e8b-be8b-aa0d33630018'),
	(18, '2822fa29-2d0b-4a0e-a91c-b4bf28f57a20'),
	(19, 'd1772554-ef46-4574-bd90-59c9b99b8835'),
	(20, '8e40eab7-fe6a-4333-ba12-f0c651ea0c1f'),
	(21, '7a7cb8fe-3e60-4fdb-8658-fcdfe7c61107'),
	(22, '9b030dd5-1471-43a8-a4da-d57a9b937817');
INSERT INTO public.rollups VALUES
	(1, '2027-03-12 00:00:00+00'),
	(2, '2027-03-11 15:00:00+00'),
	(3, '2027-03-12 00:00:00+00'),
	(4, '2027-03-12 00:00:00+00'),
	(5, '2027-03-12 00:00:00+00');
INSERT INTO public.segments VALUES
	(5980119081207352555, 1, '2026-12-27 12:27:30.244+00', true),
	(5980119081207352555, 2, '2026-12-27 12:27:30.46+00', true),
	(215391939316592652, 1, '2026-11-17 12:27:01.619+00', false),
	(2918392514086268996, 1, '2026-12-27 12:27:32.931+00', false),
	(1073369277409450954, 1, '2026-12-27 12:27:56.927+00', true);
INSERT INTO public.sessions VALUES
	('\x72e9a4336d943a1756127a033c9d219928fddecfe5787b6e3b4dc1a360d4715a', 'mem_4cac7fde50948efd', '2027-06-11 00:00:00+00');
INSERT INTO public.set_aside OVERRIDING SYSTEM VALUE VALUES
	(1, '2026-12-27 12:27:12.263919+00', 'the segment is too old to tell whether it was posted', '[{"at": 1812628800000, "items": [{"amount": {"units": 2, "quantity": 2, "requests": 1}, "operation": 3}], "account": {"key": 6937532493957217083, "user": "ada", "tenant": 1, "subscription": 2}}, {}]');
INSERT INTO public.statement_numbers VALUES
	(true, 22);
INSERT INTO public.statements VALUES
	('stm_25f613fec96e5589_7c26d7480274', 1, 2, NULL, '2027-01-04 00:00:00+00', '2027-12-14 15:00:00+00', 'USD', 1133.01, '[{"days": [], "kind": "fee", "plan": "yearly", "count": null, "tiers": [], "amount": "1133.01", "charge": null, "counts": null, "period_end": "2027-12-14T15:00:00Z", "description": "Fee of yearly: 1200 a year, prorated", "period_start": "2027-01-04T00:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-01-04T00:00:00Z", "occasion": "advance", "subscription": 1}, "counted": [], "calendars": {"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}, "line_keys": ["fee/year/1797260400000/1"], "adjustments": [], "closed_until": "2026-12-14T15:00:00Z", "last_subscription_id": 1}', '2027-01-04 00:00:00+00'),
	('stm_1f3b06df44badd5f_2aef59fd5eec', 2, 3, NULL, '2027-01-01 00:00:00+00', '2027-01-10 09:30:00+00', 'EUR', 60.11, '[{"days": [], "kind": "fee", "plan": "team", "count": null, "tiers": [], "amount": "10.11", "charge": null, "counts": null, "period_end": "2027-01-10T09:30:00Z", "description": "Fee of team: 49.00 a month, prorated", "period_start": "2027-01-04T00:00:00Z", "plan_version": 1}, {"days": [{"day": "2027-01-10", "count": 400}], "kind": "usage", "plan": "team", "count": 400, "tiers": [{"per": 10000, "count": 400, "price": "50", "up_to": null, "billed": 10000, "flat_fee": "0"}], "amount": "50.00", "charge": "usage", "counts": "units", "period_end": "2027-01-10T09:30:00Z", "description": "Usage on team", "period_start": "2027-01-04T00:00:00Z", "plan_version": 1}]', '[{"day": "2027-01-10", "late": false, "units": 400, "quantity": 400, "requests": 1, "operation": "search"}]', '{"cut": {"at": "2027-01-10T09:30:00Z", "occasion": "service_end", "subscription": 2}, "counted": [[{"day": "2027-01-10T00:00:00Z", "operation": "search", "subscription": 1}, {"used": {"units": 400, "quantity": 400, "requests": 1}, "refunded": {"units": 0, "quantity": 0, "requests": 0}}]], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}, "line_keys": ["fee/month/1798761600000/1", "usage/1798761600000/1/usage"], "adjustments": [], "closed_until": "2027-01-01T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_25f613fec96e5589_2e0d6dfea47c', 3, 2, NULL, '2026-12-14 15:00:00+00', '2027-01-14 15:00:00+00', 'USD', 183.00, '[{"days": [{"day": "2027-01-10", "count": 370}], "kind": "usage", "plan": "yearly", "count": 370, "tiers": [{"per": 1, "count": 10, "price": "0", "up_to": 10, "billed": 10, "flat_fee": "0"}, {"per": 1, "count": 360, "price": "0.5", "up_to": null, "billed": 360, "flat_fee": "3"}], "amount": "183.00", "charge": "usage", "counts": "units", "period_end": "2027-01-14T15:00:00Z", "description": "Usage on yearly", "period_start": "2027-01-04T00:00:00Z", "plan_version": 1}]', '[{"day": "2027-01-10", "late": false, "units": 370, "quantity": 370, "requests": 0, "operation": "search"}]', '{"cut": {"at": "2027-01-14T15:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [[{"day": "2027-01-09T15:00:00Z", "operation": "search", "subscription": 1}, {"used": {"units": 400, "quantity": 400, "requests": 1}, "refunded": {"units": 30, "quantity": 30, "requests": 1}}]], "calendars": {"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}, "line_keys": ["usage/1797260400000/1/usage"], "adjustments": [], "closed_until": "2026-12-14T15:00:00Z", "last_subscription_id": 1}', '2027-06-10 12:00:00+00'),
	('stm_25f613fec96e5589_d6387557f025', 4, 2, NULL, '2027-01-14 15:00:00+00', '2027-02-14 15:00:00+00', 'USD', 50.00, '[{"days": [], "kind": "minimum", "plan": "yearly", "count": null, "tiers": [], "amount": "50.00", "charge": null, "counts": null, "period_end": "2027-02-14T15:00:00Z", "description": "Top-up to the minimum of yearly: 150 a month", "period_start": "2027-01-14T15:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-02-14T15:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}, "line_keys": ["minimum/1799938800000/1"], "adjustments": [], "closed_until": "2027-01-14T15:00:00Z", "last_subscription_id": 1}', '2027-06-10 12:00:00+00'),
	('stm_25f613fec96e5589_0c2c80f00fc8', 5, 2, NULL, '2027-02-14 15:00:00+00', '2027-03-14 15:00:00+00', 'USD', 50.00, '[{"days": [], "kind": "minimum", "plan": "yearly", "count": null, "tiers": [], "amount": "50.00", "charge": null, "counts": null, "period_end": "2027-03-14T15:00:00Z", "description": "Top-up to the minimum of yearly: 150 a month", "period_start": "2027-02-14T15:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-03-14T15:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}, "line_keys": ["minimum/1802617200000/1"], "adjustments": [], "closed_until": "2027-02-14T15:00:00Z", "last_subscription_id": 1}', '2027-06-10 12:00:00+00'),
	('stm_25f613fec96e5589_19c07f4dac24', 6, 2, NULL, '2027-03-14 15:00:00+00', '2027-04-14 15:00:00+00', 'USD', 50.00, '[{"days": [], "kind": "minimum", "plan": "yearly", "count": null, "tiers": [], "amount": "50.00", "charge": null, "counts": null, "period_end": "2027-04-14T15:00:00Z", "description": "Top-up to the minimum of yearly: 150 a month", "period_start": "2027-03-14T15:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-04-14T15:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}, "line_keys": ["minimum/1805036400000/1"], "adjustments": [], "closed_until": "2027-03-14T15:00:00Z", "last_subscription_id": 1}', '2027-06-10 12:00:00+00'),
	('stm_25f613fec96e5589_3b5571b8a0f4', 7, 2, NULL, '2027-04-14 15:00:00+00', '2027-05-14 15:00:00+00', 'USD', 50.00, '[{"days": [], "kind": "minimum", "plan": "yearly", "count": null, "tiers": [], "amount": "50.00", "charge": null, "counts": null, "period_end": "2027-05-14T15:00:00Z", "description": "Top-up to the minimum of yearly: 150 a month", "period_start": "2027-04-14T15:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-05-14T15:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}, "line_keys": ["minimum/1807714800000/1"], "adjustments": [], "closed_until": "2027-04-14T15:00:00Z", "last_subscription_id": 1}', '2027-06-10 12:00:00+00'),
	('stm_7d64afef44b740e5_d1f34d63ad34', 8, 4, NULL, '2026-12-20 00:00:00+00', '2027-01-20 00:00:00+00', NULL, 0, '[]', '[{"day": "2027-01-10", "late": false, "units": 400, "quantity": 400, "requests": 1, "operation": "search"}]', '{"cut": {"at": "2027-01-20T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [[{"day": "2027-01-10T00:00:00Z", "operation": "search", "subscription": 1}, {"used": {"units": 400, "quantity": 400, "requests": 1}, "refunded": {"units": 0, "quantity": 0, "requests": 0}}]], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 20}}, "line_keys": [], "adjustments": [], "closed_until": "2026-12-20T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_7d64afef44b740e5_0ef21b88a10b', 9, 4, NULL, '2027-01-20 00:00:00+00', '2027-02-20 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-02-20T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 20}}, "line_keys": [], "adjustments": [], "closed_until": "2027-01-20T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_7d64afef44b740e5_2ff65048b2cd', 10, 4, NULL, '2027-02-20 00:00:00+00', '2027-03-20 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-03-20T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 20}}, "line_keys": [], "adjustments": [], "closed_until": "2027-02-20T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_7d64afef44b740e5_f98fe2773a67', 11, 4, NULL, '2027-03-20 00:00:00+00', '2027-04-20 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-04-20T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 20}}, "line_keys": [], "adjustments": [], "closed_until": "2027-03-20T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_7d64afef44b740e5_0c907fe1f198', 12, 4, NULL, '2027-04-20 00:00:00+00', '2027-05-20 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-05-20T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 20}}, "line_keys": [], "adjustments": [], "closed_until": "2027-04-20T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_a81bddf42732e1de_6514b8fe0d81', 13, 5, NULL, '2026-12-25 00:00:00+00', '2027-01-25 00:00:00+00', NULL, 0, '[]', '[{"day": "2027-01-10", "late": false, "units": 90, "quantity": 90, "requests": 1, "operation": "search"}]', '{"cut": {"at": "2027-01-25T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [[{"day": "2027-01-10T00:00:00Z", "operation": "search", "subscription": 1}, {"used": {"units": 90, "quantity": 90, "requests": 1}, "refunded": {"units": 0, "quantity": 0, "requests": 0}}]], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 25}}, "line_keys": [], "adjustments": [], "closed_until": "2026-12-25T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_a81bddf42732e1de_eaae76545406', 14, 5, NULL, '2027-01-25 00:00:00+00', '2027-02-25 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-02-25T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 25}}, "line_keys": [], "adjustments": [], "closed_until": "2027-01-25T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_a81bddf42732e1de_2293ff4c58fc', 15, 5, NULL, '2027-02-25 00:00:00+00', '2027-03-25 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-03-25T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 25}}, "line_keys": [], "adjustments": [], "closed_until": "2027-02-25T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_a81bddf42732e1de_1178ba668e9f', 16, 5, NULL, '2027-03-25 00:00:00+00', '2027-04-25 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-04-25T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 25}}, "line_keys": [], "adjustments": [], "closed_until": "2027-03-25T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_a81bddf42732e1de_72a3c175755a', 17, 5, NULL, '2027-04-25 00:00:00+00', '2027-05-25 00:00:00+00', NULL, 0, '[]', '[]', '{"cut": {"at": "2027-05-25T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 25}}, "line_keys": [], "adjustments": [], "closed_until": "2027-04-25T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_adcde810ada87bef_366887fa795e', 18, 1, 'cus_1', '2027-01-01 00:00:00+00', '2027-02-01 00:00:00+00', 'EUR', 24.15, '[{"days": [], "kind": "fee", "plan": "team", "count": null, "tiers": [], "amount": "34.15", "charge": null, "counts": null, "period_end": "2027-02-01T00:00:00Z", "description": "Fee of team: 49.00 a month, prorated", "period_start": "2027-01-10T09:30:00Z", "plan_version": 1}, {"days": [{"day": "2027-01-10", "count": 9000}], "kind": "usage", "plan": "team", "count": 9000, "tiers": [{"per": 10000, "count": 9000, "price": "50", "up_to": null, "billed": 0, "flat_fee": "0"}], "amount": "0.00", "charge": "usage", "counts": "units", "period_end": "2027-02-01T00:00:00Z", "description": "Usage on team", "period_start": "2027-01-10T09:30:00Z", "plan_version": 1}, {"days": [], "kind": "adjustment", "plan": null, "count": null, "tiers": [], "amount": "-10.00", "charge": null, "counts": null, "period_end": "2027-02-01T00:00:00Z", "description": "Outage", "period_start": "2027-01-01T00:00:00Z", "plan_version": null}]', '[{"day": "2027-01-04", "late": false, "units": 1, "quantity": 1, "requests": 1, "operation": "search"}, {"day": "2027-01-10", "late": false, "units": 9000, "quantity": 9000, "requests": 1, "operation": "search"}]', '{"cut": {"at": "2027-02-01T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [[{"day": "2027-01-04T00:00:00Z", "operation": "search", "subscription": 1}, {"used": {"units": 1, "quantity": 1, "requests": 1}, "refunded": {"units": 0, "quantity": 0, "requests": 0}}], [{"day": "2027-01-10T00:00:00Z", "operation": "search", "subscription": 2}, {"used": {"units": 9000, "quantity": 9000, "requests": 1}, "refunded": {"units": 0, "quantity": 0, "requests": 0}}]], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}, "line_keys": ["fee/month/1798761600000/2", "usage/1798761600000/2/usage", "adjustment"], "adjustments": ["adj_ea4a078b18189e70"], "closed_until": "2027-01-01T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_adcde810ada87bef_126023309750', 19, 1, 'cus_1', '2027-02-01 00:00:00+00', '2027-03-01 00:00:00+00', 'EUR', 49.00, '[{"days": [], "kind": "fee", "plan": "team", "count": null, "tiers": [], "amount": "49.00", "charge": null, "counts": null, "period_end": "2027-03-01T00:00:00Z", "description": "Fee of team: 49.00 a month", "period_start": "2027-02-01T00:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-03-01T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}, "line_keys": ["fee/month/1801440000000/2"], "adjustments": [], "closed_until": "2027-02-01T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_adcde810ada87bef_18d9e84acb1b', 20, 1, 'cus_1', '2027-03-01 00:00:00+00', '2027-04-01 00:00:00+00', 'EUR', 49.00, '[{"days": [], "kind": "fee", "plan": "team", "count": null, "tiers": [], "amount": "49.00", "charge": null, "counts": null, "period_end": "2027-04-01T00:00:00Z", "description": "Fee of team: 49.00 a month", "period_start": "2027-03-01T00:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-04-01T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}, "line_keys": ["fee/month/1803859200000/2"], "adjustments": [], "closed_until": "2027-03-01T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_adcde810ada87bef_0e995316e104', 21, 1, 'cus_1', '2027-04-01 00:00:00+00', '2027-05-01 00:00:00+00', 'EUR', 49.00, '[{"days": [], "kind": "fee", "plan": "team", "count": null, "tiers": [], "amount": "49.00", "charge": null, "counts": null, "period_end": "2027-05-01T00:00:00Z", "description": "Fee of team: 49.00 a month", "period_start": "2027-04-01T00:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-05-01T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}, "line_keys": ["fee/month/1806537600000/2"], "adjustments": [], "closed_until": "2027-04-01T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00'),
	('stm_adcde810ada87bef_526707f0f888', 22, 1, 'cus_1', '2027-05-01 00:00:00+00', '2027-06-01 00:00:00+00', 'EUR', 49.00, '[{"days": [], "kind": "fee", "plan": "team", "count": null, "tiers": [], "amount": "49.00", "charge": null, "counts": null, "period_end": "2027-06-01T00:00:00Z", "description": "Fee of team: 49.00 a month", "period_start": "2027-05-01T00:00:00Z", "plan_version": 1}]', '[]', '{"cut": {"at": "2027-06-01T00:00:00Z", "occasion": "period_end", "subscription": null}, "counted": [], "calendars": {"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}, "line_keys": ["fee/month/1809129600000/2"], "adjustments": [], "closed_until": "2027-05-01T00:00:00Z", "last_subscription_id": 2}', '2027-06-10 12:00:00+00');
INSERT INTO public.stripe_exports OVERRIDING SYSTEM VALUE VALUES
	('exp_4526910497cf22be', 1, 'stm_adcde810ada87bef_366887fa795e', '2027-01-01 00:00:00+00', NULL, NULL, '{"amount": "3415", "currency": "eur", "description": "Fee of team: 49.00 a month, prorated", "period[end]": 1801439999, "period[start]": 1799573400, "metadata[kontingent_export]": "exp_4526910497cf22be", "metadata[kontingent_statement]": 18}', NULL, NULL, 'pending', 0, NULL, '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', '2026-12-27 12:27:11.012417+00', 1),
	('exp_76363b2fbd844126', 1, 'stm_adcde810ada87bef_366887fa795e', '2027-01-01 00:00:00+00', NULL, NULL, '{"amount": "-1000", "currency": "eur", "description": "Outage", "period[end]": 1801439999, "period[start]": 1798761600, "metadata[kontingent_export]": "exp_76363b2fbd844126", "metadata[kontingent_statement]": 18}', NULL, NULL, 'pending', 0, NULL, '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', '2026-12-27 12:27:11.012417+00', 2),
	('exp_7eb83b6f0a2de88e', 1, 'stm_adcde810ada87bef_126023309750', '2027-02-01 00:00:00+00', NULL, NULL, '{"amount": "4900", "currency": "eur", "description": "Fee of team: 49.00 a month", "period[end]": 1803859199, "period[start]": 1801440000, "metadata[kontingent_export]": "exp_7eb83b6f0a2de88e", "metadata[kontingent_statement]": 19}', NULL, NULL, 'pending', 0, NULL, '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', '2026-12-27 12:27:11.012417+00', 3),
	('exp_ac177b301cf99b57', 1, 'stm_adcde810ada87bef_18d9e84acb1b', '2027-03-01 00:00:00+00', NULL, NULL, '{"amount": "4900", "currency": "eur", "description": "Fee of team: 49.00 a month", "period[end]": 1806537599, "period[start]": 1803859200, "metadata[kontingent_export]": "exp_ac177b301cf99b57", "metadata[kontingent_statement]": 20}', NULL, NULL, 'pending', 0, NULL, '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', '2026-12-27 12:27:11.012417+00', 4),
	('exp_2f8ac7f0a3b45aa6', 1, 'stm_adcde810ada87bef_0e995316e104', '2027-04-01 00:00:00+00', NULL, NULL, '{"amount": "4900", "currency": "eur", "description": "Fee of team: 49.00 a month", "period[end]": 1809129599, "period[start]": 1806537600, "metadata[kontingent_export]": "exp_2f8ac7f0a3b45aa6", "metadata[kontingent_statement]": 21}', NULL, NULL, 'pending', 0, NULL, '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', '2026-12-27 12:27:11.012417+00', 5),
	('exp_5a2cf2f3b2788c58', 1, 'stm_adcde810ada87bef_526707f0f888', '2027-05-01 00:00:00+00', NULL, NULL, '{"amount": "4900", "currency": "eur", "description": "Fee of team: 49.00 a month", "period[end]": 1811807999, "period[start]": 1809129600, "metadata[kontingent_export]": "exp_5a2cf2f3b2788c58", "metadata[kontingent_statement]": 22}', NULL, NULL, 'pending', 0, NULL, '2027-06-10 12:00:00+00', '2027-06-10 12:00:00+00', '2026-12-27 12:27:11.012417+00', 6);
INSERT INTO public.subscriptions VALUES
	(1, 1, NULL, 'start', '2027-01-04 00:00:00+00', false, 1, '{}', true, NULL, false, true),
	(2, 1, NULL, 'start', '2027-01-04 00:00:00+00', false, 4, '{}', true, NULL, false, true),
	(4, 1, NULL, 'start', '2027-01-04 00:00:00+00', false, 2, '{}', true, NULL, false, true),
	(5, 1, NULL, 'start', '2027-01-04 00:00:00+00', false, 1, '{}', true, NULL, false, true),
	(3, 1, NULL, 'start', '2027-01-04 00:00:00+00', false, 3, '{}', true, NULL, false, true),
	(1, 2, NULL, 'plan_change', '2027-01-10 09:30:00+00', false, 3, '{}', false, NULL, false, true),
	(5, 2, NULL, 'plan_change', '2027-01-10 09:30:00+00', false, 2, '{}', false, NULL, false, true),
	(3, 2, NULL, 'plan_change', '2027-01-10 09:30:00+00', false, NULL, '{}', false, NULL, false, true),
	(4, 2, NULL, 'plan_change', '2027-01-10 09:30:00+00', false, 2, '{}', false, NULL, true, true),
	(2, 2, NULL, 'plan_change', '2027-09-01 00:00:00+00', true, NULL, '{}', false, NULL, false, false);
INSERT INTO public.tenants VALUES
	(3, 'ten_1f3b06df44badd5f', NULL, 'active', NULL, NULL, '{}', '{"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}', NULL, '[]', '[]', 2, '2027-01-04 00:00:00+00', '2027-01-04 00:00:00+00', '2027-01-10 09:30:00+00', NULL, 11),
	(4, 'ten_7d64afef44b740e5', 'initech', 'active', NULL, NULL, '{}', '{"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 20}}', '{"plan": "prepaid"}', '[]', '[]', 2, '2027-01-04 00:00:00+00', '2027-01-04 00:00:00+00', NULL, '2027-06-20 01:00:00+00', 12),
	(5, 'ten_a81bddf42732e1de', 'umbrella', 'active', NULL, NULL, '{}', '{"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 25}}', '{"plan": "free"}', '[]', '[]', 2, '2027-01-04 00:00:00+00', '2027-01-04 00:00:00+00', NULL, '2027-06-25 01:00:00+00', 9),
	(2, 'ten_25f613fec96e5589', 'globex', 'active', NULL, NULL, '{"region": "east"}', '{"first": {"time_zone": "Asia/Tokyo", "week_start": "monday", "billing_day": 15}}', '{"plan": "yearly"}', '[]', '[]', 2, '2027-01-04 00:00:00+00', '2027-01-04 00:00:00+00', NULL, '2027-06-14 15:00:00+00', 14),
	(1, 'ten_adcde810ada87bef', 'acme', 'active', NULL, 'cus_1', '{}', '{"first": {"time_zone": "UTC", "week_start": "monday", "billing_day": 1}}', '{"plan": "free"}', '[{"max": 70000, "counts": "units", "period": "month", "removed_at": null}]', '[["1970-01-01T00:00:00Z", "invoice_items"]]', 2, '2027-01-04 00:00:00+00', '2027-01-04 00:00:00+00', NULL, '2027-07-01 00:00:00+00', 22);
INSERT INTO public.tokens OVERRIDING SYSTEM VALUE VALUES
	('tok_1d2c6b46b0b7c868', NULL, 'gateway', '\xc01880cc4365aa7162a22fb28a6c404209d53ddb41ba0f5ad0d9c2ba2792cc9f', 'PY6m', '2027-01-04 00:00:00+00', NULL, NULL, 1, 2),
	('tok_a74f3b873a12bb47', NULL, 'backend', '\xbb358c851237c02d5849b502f6bf1ef3384199d66a3b6041a9eb15acc0353b7b', 'tzi2', '2027-01-04 00:00:00+00', NULL, NULL, 2, 3),
	('tok_6af42fc6f465f085', NULL, 'admin', '\x3a85e9b5fb7b1043a1f31ad74c6db976e92ec5514c5b01201492aeea06b88470', 'LJPm', '2027-01-04 00:00:00+00', NULL, NULL, 3, 4);
INSERT INTO public.usage VALUES
	(1, '2027-01-04 00:00:00+00', 1, 6937532493957217083, 1, 1, 1, 3, 'checked', ''),
	(1, '2027-01-10 00:00:00+00', 2, 6937532493957217083, 1, 9000, 9000, 3, 'checked', ''),
	(2, '2027-01-09 15:00:00+00', 1, 0, 1, 30, 30, 3, 'refunded', ''),
	(2, '2027-01-09 15:00:00+00', 1, 0, 1, 400, 400, 3, 'reported', ''),
	(3, '2027-01-10 00:00:00+00', 1, 0, 1, 400, 400, 3, 'reported', ''),
	(4, '2027-01-10 00:00:00+00', 1, 0, 1, 400, 400, 3, 'reported', ''),
	(5, '2027-01-10 00:00:00+00', 1, 0, 1, 90, 90, 3, 'reported', ''),
	(1, '2027-06-10 12:00:00+00', 2, 0, 1, 1200, 6000, 2, 'reported', 'ada'),
	(2, '2027-02-01 00:00:00+00', 1, 0, 1, 1000, 1000, 3, 'reported', ''),
	(1, '2027-06-10 12:00:00+00', 2, 6937532493957217083, 2, 7, 7, 3, 'checked', 'ada'),
	(1, '2027-06-10 12:00:00+00', 2, 6937532493957217083, 1, 15, 15, 1, 'reported', '');
INSERT INTO public.webhooks OVERRIDING SYSTEM VALUE VALUES
	('whk_a2e4bdeffbbaa248', 'http://127.0.0.1:45207/', NULL, NULL, true, '\x012aa51c11c5df02602621ab39c154de9b735a6c8f74e0b98089b3461aa68f429e71a9604dd956adf68c6f91762c749b43035a1cbf185c06334ad8638a', '2027-06-10 12:00:00+00', 1);
SELECT pg_catalog.setval('public.adjustments_position_seq', 2, true);
SELECT pg_catalog.setval('public.audit_id_seq', 35, true);
SELECT pg_catalog.setval('public.deliveries_position_seq', 2, true);
SELECT pg_catalog.setval('public.grants_position_seq', 3, true);
SELECT pg_catalog.setval('public.keys_position_seq', 2, true);
SELECT pg_catalog.setval('public.members_position_seq', 1, true);
SELECT pg_catalog.setval('public.operations_id_seq', 3, true);
SELECT pg_catalog.setval('public.plan_versions_id_seq', 4, true);
SELECT pg_catalog.setval('public.set_aside_id_seq', 1, true);
SELECT pg_catalog.setval('public.stripe_exports_position_seq', 6, true);
SELECT pg_catalog.setval('public.tenants_id_seq', 5, true);
SELECT pg_catalog.setval('public.tokens_position_seq', 3, true);
SELECT pg_catalog.setval('public.webhooks_position_seq', 1, true);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.adjustments
    ADD CONSTRAINT adjustments_pkey PRIMARY KEY (tenant_id, id);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.books
    ADD CONSTRAINT books_pkey PRIMARY KEY (tenant_id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (webhook_id, id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (tenant_id, source, id);
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (tenant_id, id);
ALTER TABLE ONLY public.guards
    ADD CONSTRAINT guards_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY public.issuers
    ADD CONSTRAINT issuers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.key_uses
    ADD CONSTRAINT key_uses_pkey PRIMARY KEY (key_id);
ALTER TABLE ONLY public.keyed_checks
    ADD CONSTRAINT keyed_checks_pkey PRIMARY KEY (tenant_id, key_hash, admitted_at);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_secret_hash_key UNIQUE (secret_hash);
ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_email_key UNIQUE (email);
ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_invitation_hash_key UNIQUE (invitation_hash);
ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_position_key UNIQUE ("position");
ALTER TABLE ONLY public.operations
    ADD CONSTRAINT operations_name_key UNIQUE (name);
ALTER TABLE ONLY public.operations
    ADD CONSTRAINT operations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.plan_versions
    ADD CONSTRAINT plan_versions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.plan_versions
    ADD CONSTRAINT plan_versions_plan_version_key UNIQUE (plan, version);
ALTER TABLE ONLY public.portal_sessions
    ADD CONSTRAINT portal_sessions_pkey PRIMARY KEY (secret_hash);
ALTER TABLE ONLY public.quota_alerts
    ADD CONSTRAINT quota_alerts_pkey PRIMARY KEY (tenant_id, mark_hash);
ALTER TABLE ONLY public.recovered_segments
    ADD CONSTRAINT recovered_segments_pkey PRIMARY KEY (writer, serial, partition);
ALTER TABLE ONLY public.refusals
    ADD CONSTRAINT refusals_pkey PRIMARY KEY (tenant_id, hour, limit_name, shadow);
ALTER TABLE ONLY public.reported_totals
    ADD CONSTRAINT reported_totals_pkey PRIMARY KEY (tenant_id, filter_hash);
ALTER TABLE ONLY public.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.retired_secrets
    ADD CONSTRAINT retired_secrets_pkey PRIMARY KEY (secret_hash);
ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (revision);
ALTER TABLE ONLY public.rollups
    ADD CONSTRAINT rollups_pkey PRIMARY KEY (tenant_id);
ALTER TABLE ONLY public.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (writer, serial);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (secret_hash);
ALTER TABLE ONLY public.set_aside
    ADD CONSTRAINT set_aside_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.statement_numbers
    ADD CONSTRAINT statement_numbers_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY public.statements
    ADD CONSTRAINT statements_number_key UNIQUE (number);
ALTER TABLE ONLY public.statements
    ADD CONSTRAINT statements_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stripe_exports
    ADD CONSTRAINT stripe_exports_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stripe_exports
    ADD CONSTRAINT stripe_exports_position_key UNIQUE ("position");
ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (tenant_id, id);
ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_name_key UNIQUE (name);
ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_public_id_key UNIQUE (public_id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_position_key UNIQUE ("position");
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_secret_hash_key UNIQUE (secret_hash);
ALTER TABLE ONLY public.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (tenant_id, quarter_hour, subscription_id, key_id, operation_id, source, user_id);
ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT webhooks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT webhooks_position_key UNIQUE ("position");
CREATE INDEX audit_tenant_id_id_idx ON public.audit USING btree (tenant_id, id);
CREATE INDEX books_tenant_id_idx ON public.books USING btree (tenant_id) WHERE (failure IS NOT NULL);
CREATE INDEX deliveries_created_at_idx ON public.deliveries USING brin (created_at);
CREATE INDEX deliveries_tenant_id_idx ON public.deliveries USING btree (tenant_id);
CREATE INDEX deliveries_webhook_id_due_at_idx ON public.deliveries USING btree (webhook_id, due_at) WHERE (status = 'pending'::public.delivery_status);
CREATE INDEX deliveries_webhook_id_position_idx ON public.deliveries USING btree (webhook_id, "position");
CREATE INDEX keyed_checks_posted_at_idx ON public.keyed_checks USING brin (posted_at);
CREATE INDEX keys_revision_idx ON public.keys USING btree (revision);
CREATE INDEX keys_tenant_id_position_idx ON public.keys USING btree (tenant_id, "position");
CREATE INDEX portal_sessions_expires_at_idx ON public.portal_sessions USING btree (expires_at);
CREATE INDEX refusals_hour_tenant_id_idx ON public.refusals USING btree (hour, tenant_id);
CREATE INDEX reported_totals_tenant_id_user_id_ends_at_idx ON public.reported_totals USING btree (tenant_id, user_id, ends_at);
CREATE INDEX reservations_keep_until_idx ON public.reservations USING btree (keep_until);
CREATE INDEX reservations_tenant_id_idx ON public.reservations USING btree (tenant_id) WHERE (NOT freed);
CREATE INDEX retired_secrets_key_id_idx ON public.retired_secrets USING btree (key_id);
CREATE INDEX segments_ends_at_idx ON public.segments USING brin (ends_at);
CREATE INDEX sessions_member_id_idx ON public.sessions USING btree (member_id);
CREATE INDEX statements_period_end_number_idx ON public.statements USING btree (period_end, number);
CREATE INDEX statements_tenant_id_number_idx ON public.statements USING btree (tenant_id, number);
CREATE INDEX stripe_exports_status_position_idx ON public.stripe_exports USING btree (status, "position") WHERE (status <> 'delivered'::public.export_status);
CREATE INDEX stripe_exports_tenant_id_period_start_idx ON public.stripe_exports USING btree (tenant_id, period_start);
CREATE INDEX subscriptions_plan_version_id_idx ON public.subscriptions USING btree (plan_version_id);
CREATE INDEX subscriptions_starts_at_idx ON public.subscriptions USING btree (starts_at) WHERE (NOT announced);
CREATE INDEX tenants_billing_reference_idx ON public.tenants USING btree (billing_reference) WHERE (billing_reference IS NOT NULL);
CREATE INDEX tenants_close_at_idx ON public.tenants USING btree (close_at);
CREATE INDEX tenants_deleted_at_idx ON public.tenants USING btree (deleted_at) WHERE (deleted_at IS NOT NULL);
CREATE INDEX tenants_revision_idx ON public.tenants USING btree (revision);
CREATE INDEX usage_tenant_id_user_id_quarter_hour_idx ON public.usage USING btree (tenant_id, user_id, quarter_hour) WHERE (user_id <> ''::text);
CREATE TRIGGER is_final BEFORE DELETE OR UPDATE OR TRUNCATE ON public.statements FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
ALTER TABLE ONLY public.adjustments
    ADD CONSTRAINT adjustments_statement_id_fkey FOREIGN KEY (statement_id) REFERENCES public.statements(id);
ALTER TABLE ONLY public.adjustments
    ADD CONSTRAINT adjustments_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.books
    ADD CONSTRAINT books_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_webhook_id_fkey FOREIGN KEY (webhook_id) REFERENCES public.webhooks(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.keys
    ADD CONSTRAINT keys_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.portal_sessions
    ADD CONSTRAINT portal_sessions_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.recovered_segments
    ADD CONSTRAINT recovered_segments_writer_serial_fkey FOREIGN KEY (writer, serial) REFERENCES public.segments(writer, serial) ON DELETE CASCADE;
ALTER TABLE ONLY public.retired_secrets
    ADD CONSTRAINT retired_secrets_key_id_fkey FOREIGN KEY (key_id) REFERENCES public.keys(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_member_id_fkey FOREIGN KEY (member_id) REFERENCES public.members(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.statements
    ADD CONSTRAINT statements_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.stripe_exports
    ADD CONSTRAINT stripe_exports_statement_id_fkey FOREIGN KEY (statement_id) REFERENCES public.statements(id);
ALTER TABLE ONLY public.stripe_exports
    ADD CONSTRAINT stripe_exports_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_plan_version_id_fkey FOREIGN KEY (plan_version_id) REFERENCES public.plan_versions(id);
ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_tenant_id_fkey FOREIGN KEY (tenant_id) REFERENCES public.tenants(id);
