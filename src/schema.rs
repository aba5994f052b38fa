//! The migrations, where their tables are and who may use them, and the check that they have run.

use anyhow::{Context, Result, bail, ensure};
use kontingent_store::{Postgres, Schema};
use sqlx::{AssertSqlSafe, PgPool, migrate::Migrator};

pub static MIGRATIONS: Migrator = sqlx::migrate!();

/// The code of the Postgres error that a new, empty database gives.
const UNDEFINED_TABLE: &str = "42P01";

pub async fn check(postgres: &Postgres) -> Result<()> {
    let query =
        sqlx::query_scalar("select max(version) from _sqlx_migrations, installation where success");
    let applied: Option<i64> = match query.fetch_one(&postgres.pool).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => {
            None
        }
        result => result?,
    };
    let ours = MIGRATIONS.iter().map(|migration| migration.version).max();
    if applied.is_none() {
        refuse_beside_another(postgres).await?;
    }
    if applied < ours {
        bail!("the database's schema is not up to date: run `kontingent migrate`");
    }
    ensure!(applied == ours, "the database has been migrated by a later release of Kontingent");
    Ok(())
}

/// Fails if our tables are in another schema and `--database-schema` was forgotten. Otherwise we
/// would start an empty installation in `public`.
pub async fn refuse_beside_another(postgres: &Postgres) -> Result<()> {
    let query = "select relnamespace::regnamespace::text from pg_class
        where relname = 'set_aside' and to_regclass('set_aside') is null and current_schema() = 'public'";
    let other: Option<String> = sqlx::query_scalar(query).fetch_optional(&postgres.pool).await?;
    match other.filter(|_| postgres.schema.is_none()) {
        Some(other) => bail!(
            "Kontingent's tables are in the schema {other}: give --database-schema, also for a second installation"
        ),
        None => Ok(()),
    }
}

/// Creates the schema. Fails if our tables are in `public` instead, as we would start out empty.
pub async fn create(pool: &PgPool, name: &Schema) -> Result<()> {
    let query = "select to_regnamespace($1) is not null,
        to_regclass('installation') is null and to_regclass('public.set_aside') is not null";
    let (exists, is_in_public): (bool, bool) =
        sqlx::query_as(query).bind(name.to_string()).fetch_one(pool).await?;
    ensure!(
        !is_in_public,
        "Kontingent's tables are in the schema \"public\", and not in {name}: leave --database-schema out"
    );
    if !exists {
        // The lock lets several processes start at once.
        let create =
            format!("select pg_advisory_xact_lock(7400); create schema if not exists {name}");
        let created = sqlx::raw_sql(AssertSqlSafe(create)).execute(pool).await;
        created.with_context(|| format!("cannot create the schema {name}"))?;
    }
    Ok(())
}

/// Our tables and views. The schema may also have the operator's own.
fn tables() -> Vec<&'static str> {
    let lines = MIGRATIONS.iter().flat_map(|migration| migration.sql.as_str().lines());
    let created = lines.filter_map(|line| {
        line.strip_prefix("create table ").or(line.strip_prefix("create view "))?.split(' ').next()
    });
    created.chain(["_sqlx_migrations"]).collect()
}

/// Each of our tables that is open to everybody, or to a role of Supabase's data API, with that role.
/// Supabase grants those roles every new table in `public`.
pub async fn open_tables(pool: &PgPool) -> sqlx::Result<Vec<(String, String)>> {
    let query = "select distinct c.oid::regclass::text, coalesce(rolname::text, 'public')
        from pg_class c cross join aclexplode(relacl) left join pg_roles r on r.oid = grantee
        where c.oid in (select to_regclass(name) from unnest($1::text[]) name)
            and (grantee = 0 or rolname in ('anon', 'authenticated', 'service_role') and rolname <> current_user)";
    sqlx::query_as(query).bind(tables()).fetch_all(pool).await
}

pub async fn close_to_public_roles(pool: &PgPool) -> Result<()> {
    for (table, role) in open_tables(pool).await?.iter().filter(|(_, role)| role != "public") {
        let revoke = AssertSqlSafe(format!("revoke all on {table} from {role}"));
        sqlx::raw_sql(revoke).execute(pool).await.context("cannot close the tables to others")?;
    }
    Ok(())
}
