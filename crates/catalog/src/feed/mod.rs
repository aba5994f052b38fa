//! The catalog's changes, for processes that keep a copy of it in memory.

use std::time::{Duration, SystemTime};

use kontingent_domain::{KeyId, Limits, Name, OperationId, SubscriptionId, TenantId, Time};
use kontingent_identity::Role;
use kontingent_store::{CHANGE_CHANNEL, Postgres, SecretHash};
use serde::Deserialize;
use sqlx::{Acquire, Connection, PgConnection, PgPool, postgres::PgListener, types::Json};
use tokio::time::{sleep, timeout};

use crate::{Globals, tenants::TenantRecord};

/// The poll behind NOTIFY: it catches a lost notification, and a connection that is half open.
const POLL: Duration = Duration::from_millis(400);
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(120);
/// A feed that has been cut off for this long reads all again, as rows may have been deleted since.
const STALE: Duration = Duration::from_secs(3600);

/// All that has changed since the last update, as of one instant.
pub struct Update {
    pub revision: i64,
    mark: String,
    /// It holds the whole catalog, in place of all that was known.
    pub is_whole: bool,
    pub globals: Option<Globals>,
    pub plan_versions: Vec<PlanVersion>,
    pub tenants: Vec<Tenant>,
    pub keys: Vec<Key>,
    pub tokens: Vec<Token>,
}

/// What deciding needs of one. All versions stay in memory, so it is kept small.
pub struct PlanVersion {
    pub id: i32,
    pub plan: Json<Name>,
    pub limits: Json<Limits>,
    /// In order. `None` allows all.
    pub operations: Option<Json<Box<[OperationId]>>>,
    /// In order, and only where it is not the operation's first cost.
    pub costs: Json<Box<[(OperationId, i64)]>>,
}

pub struct Tenant {
    pub record: Json<TenantRecord>,
    pub grants: Json<Vec<GrantSum>>,
}

/// A sum of grants. Those of periods that are long over are left out.
#[derive(Debug, Deserialize)]
pub struct GrantSum {
    pub limit_name: Name,
    /// Only for the first release's, which belong to the quotas that had `counter_id` under this
    /// subscription.
    pub bound_under: Option<SubscriptionId>,
    pub counter_id: i64,
    pub period_start: Time,
    pub subscription_id: SubscriptionId,
    pub count: i64,
}

/// One of a key's secrets. A key has several during the grace of a rotation.
pub struct Key {
    pub id: KeyId,
    pub tenant_id: TenantId,
    pub secret_hash: SecretHash,
    pub limits: Option<Json<Limits>>,
    pub operations: Option<Json<Vec<Name>>>,
    pub works_until: Option<Time>,
    pub revoked: bool,
    /// It was the key's secret before a rotation.
    pub is_retired: bool,
}

pub struct Token {
    pub secret_hash: SecretHash,
    pub role: Role,
    pub works_until: Option<Time>,
}

pub struct Feed {
    postgres: Postgres,
    /// Its own, so that a busy pool does not look like an outage.
    pool: PgPool,
    listener: Option<PgListener>,
    /// Postgres counts as away when it takes longer than this to say what the revision is.
    patience: Duration,
    revision: i64,
    mark: String,
    heard_at: SystemTime,
}

impl Feed {
    /// The first update holds the whole catalog. Postgres is given as long as a check has.
    pub async fn open(postgres: &Postgres, deadline: Duration) -> sqlx::Result<(Self, Update)> {
        let pool = postgres.new_pool(4, "set lock_timeout = '2min'");
        let update = read(&mut *postgres.pool.acquire().await?, -1).await?;
        let (revision, mark) = (update.revision, update.mark.clone());
        let (listener, patience) = (Some(listen(&pool).await?), deadline.max(LEAST_PATIENCE));
        let (postgres, heard_at) = (postgres.clone(), SystemTime::now());
        Ok((Self { postgres, pool, listener, patience, revision, mark, heard_at }, update))
    }

    /// Waits for the next change, through any outage. Meanwhile it keeps `Postgres::is_away` true.
    pub async fn next(&mut self) -> Update {
        loop {
            match self.poll().await {
                Ok(Some(update)) => return update,
                Ok(None) => {}
                Err(error) => {
                    self.listener = None;
                    if self.postgres.health.set_down(true) {
                        tracing::warn!(%error, "Postgres is away; deciding from the catalog in memory");
                    }
                    sleep(POLL / 4).await;
                }
            }
        }
    }

    async fn poll(&mut self) -> sqlx::Result<Option<Update>> {
        let listener = match &mut self.listener {
            Some(listener) => listener,
            none => none.insert(within(self.patience * 2 / 5, listen(&self.pool)).await?),
        };
        let asked = sqlx::query!(
            r#"select revision, exists (select from revisions where revision = $1 and mark = $2) as "follows_ours!",
                   current_setting('transaction_read_only')::bool as "is_read_only!", case when xmax::text <> '0' then (
                       select extract(epoch from now() - min(xact_start))::float8 from pg_stat_activity where backend_xid = installation.xmax
                   ) end as locked_seconds
               from installation"#,
            self.revision,
            self.mark,
        );
        let stored = within(self.patience, asked.fetch_one(&mut *listener)).await?;
        let locked_for = Duration::try_from_secs_f64(stored.locked_seconds.unwrap_or_default());
        self.postgres.health.note(stored.is_read_only, locked_for.unwrap_or_default());
        let is_fresh = self.heard_at.elapsed().unwrap_or_default() < STALE;
        let since = if stored.follows_ours && is_fresh { self.revision } else { -1 };
        let mut update = None;
        if stored.revision > since {
            let changes = within(READ_TIMEOUT, read(listener.acquire().await?, since)).await?;
            (self.revision, self.mark) = (changes.revision, changes.mark.clone());
            update = Some(changes);
        }
        self.heard_at = SystemTime::now();
        if self.postgres.health.set_down(false) {
            tracing::info!("Postgres is back");
        }
        if update.is_none()
            && let Ok(notification) = timeout(POLL, listener.try_recv()).await
        {
            notification?.ok_or_else(|| std::io::Error::other("the connection closed"))?;
            while listener.next_buffered().is_some() {}
        }
        // Only a new session may find that it is over.
        self.listener.take_if(|_| stored.is_read_only);
        Ok(update)
    }
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    timeout(limit, work).await.map_err(std::io::Error::from)?
}

async fn listen(pool: &PgPool) -> sqlx::Result<PgListener> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    match listener.listen(CHANGE_CHANNEL).await {
        // A standby has no notifications, and is only polled.
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("25006") => {
            Ok(listener)
        }
        listening => listening.map(|()| listener),
    }
}

async fn read(connection: &mut PgConnection, since: i64) -> sqlx::Result<Update> {
    let begin = "begin isolation level repeatable read read only;
        set local plan_cache_mode = force_custom_plan";
    let mut tx = connection.begin_with(begin).await?;
    let now = sqlx::query!(
        "select revision, mark, shared_revision from installation join revisions using (revision)"
    )
    .fetch_one(&mut *tx)
    .await?;
    let globals =
        if now.shared_revision > since { Some(Globals::load(&mut tx).await?) } else { None };
    let plan_versions = sqlx::query_as!(
        PlanVersion,
        r#"select id, to_jsonb(plan) as "plan!: _", coalesce(definition -> 'limits', '{}') as "limits!: _",
               case when definition ? 'operations' then to_jsonb(array(
                   select o.id from jsonb_array_elements_text(definition -> 'operations') as listed (name) join operations o using (name) order by 1
               )) end as "operations: _",
               (select coalesce(jsonb_agg(array[o.id, cost::bigint] order by o.id), '[]')
                from jsonb_each_text(costs) as frozen (name, cost) join operations o using (name)
                where cost::bigint <> first_cost) as "costs!: _"
           from plan_versions where revision > $1 order by id"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let tenants = sqlx::query_as!(
        Tenant,
        r#"select record as "record!: _", coalesce((
               select jsonb_agg(g) from (
                   select limit_name, bound_under, counter_id, period_start, subscription_id,
                       greatest(least(sum(count), 1e15), -1e15)::bigint as count
                   from grants where tenant_id = t.id
                       and coalesce(period_end, 'infinity') > (select max(created_at) from grants where tenant_id = t.id)
                   group by 1, 2, 3, 4, 5
               ) g
           ), '[]') as "grants!: _"
           from tenants t join tenant_records using (id) where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let keys = sqlx::query_as!(
        Key,
        r#"select id as "id: _", tenant_id as "tenant_id: _", s.secret_hash as "secret_hash!: _", limits as "limits: _",
               operations as "operations: _", least(expires_at, works_until) as works_until, revoked_at is not null as "revoked!",
               works_until is not null as "is_retired!"
           from keys cross join lateral (
               select keys.secret_hash, null as works_until
               union all select secret_hash, works_until from retired_secrets where key_id = id
           ) s
           where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    let tokens = sqlx::query_as!(
        Token,
        r#"select secret_hash as "secret_hash: _", role,
               case when revoked_at is null then expires_at else 'epoch' end as works_until
           from tokens where revision > $1"#,
        since
    )
    .fetch_all(&mut *tx)
    .await?;
    tx.commit().await?;
    Ok(Update {
        revision: now.revision,
        mark: now.mark,
        is_whole: since < 0,
        globals,
        plan_versions,
        tenants,
        keys,
        tokens,
    })
}
