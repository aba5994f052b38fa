//! Stores the keys of a `KeyFile`, with the secrets that they already have.

use std::collections::{BTreeMap, HashMap};

use kontingent_domain::{Name, TenantId};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Change, Edit, Result, SecretHash, Store};
use serde_json::json;

use super::{KeyFile, RejectedRows, key_file::Row};
use crate::keys::random_id;

const BATCH_SIZE: usize = 10_000;

/// The tenant that a key goes to if its row names none.
pub enum DefaultTenant {
    /// Such a row is an error.
    None,
    Named(Name),
    /// A tenant that is named after the key, as the import of usage plans makes them.
    PerKey,
}

#[derive(Debug, Default)]
pub struct Imported {
    pub added: usize,
    /// How many of the added keys were not enabled, and so are stored as revoked.
    pub revoked: usize,
    /// Keys that their tenant had already.
    pub existing: usize,
}

/// Imports all of the rows, or none. `progress` is called after each batch, with its number of
/// rows.
pub async fn import_keys(
    store: &Store,
    actor: &Actor,
    file: KeyFile,
    default_tenant: &DefaultTenant,
    progress: impl Fn(usize),
) -> Result<Result<Imported, RejectedRows>> {
    let names = tenant_names(&file, default_tenant);
    let wanted: Vec<_> = names.iter().flatten().map(Name::to_string).collect();
    let hashes: Vec<_> = file.rows.iter().map(|row| row.secret.hash()).collect();
    let mut edit = actor.edit(store, Permission::ManageTenants).await?;
    let tenants = sqlx::query!(
        r#"select name as "name!", id from tenants where name in (select unnest($1::text[]))"#,
        &wanted
    );
    let tenants: HashMap<_, _> =
        tenants.fetch_all(&mut *edit.tx).await?.into_iter().map(|row| (row.name, row.id)).collect();
    let owners = sqlx::query!(
        r#"select secret_hash as "hash!: SecretHash", tenant_id as "tenant_id!", revoked_at is null as "works!" from (
               select secret_hash, tenant_id, revoked_at from keys
               union all select r.secret_hash, tenant_id, revoked_at from retired_secrets r join keys on id = key_id
           ) known
           where secret_hash in (select unnest($1::bytea[]))"#,
        hashes.iter().map(|hash| &hash.0[..]).collect::<Vec<_>>() as _,
    );
    let owners = owners.fetch_all(&mut *edit.tx).await?;
    let owners: HashMap<_, _> =
        owners.into_iter().map(|row| (row.hash, (row.tenant_id, row.works))).collect();

    let (mut new, mut imported, RejectedRows(mut faults)) =
        (Vec::new(), Imported::default(), file.rejected);
    for ((row, name), hash) in file.rows.iter().zip(&names).zip(&hashes) {
        edit.keep_alive().await?;
        let tenant = name.as_ref().and_then(|name| tenants.get(&**name));
        let mut fault = |reason: &str| faults.push((row.line, reason.into()));
        match (name, tenant, owners.get(hash)) {
            (None, ..) => fault("tenant: the row names none; give --tenant or --tenant-per-key"),
            (Some(name), None, _) => fault(&format!("tenant: there is no tenant `{name}`")),
            (_, Some(tenant), None) => new.push((row, *tenant, hash)),
            (_, Some(tenant), Some((owner, _))) if tenant != owner => {
                fault("key: another tenant has it")
            }
            (.., Some((_, true))) if !row.enabled => fault(
                "enabled: the key works here, and an import revokes none; use `keys revoke` first",
            ),
            _ => imported.existing += 1,
        }
    }
    if !faults.is_empty() {
        faults.sort();
        return Ok(Err(RejectedRows(faults)));
    }

    progress(imported.existing);
    let mut added = BTreeMap::<_, usize>::new();
    for rows in new.chunks(BATCH_SIZE) {
        insert(&mut edit, rows).await?;
        rows.iter().for_each(|(_, tenant, _)| *added.entry(*tenant).or_default() += 1);
        progress(rows.len());
    }
    let audit_entry = |(tenant, keys)| {
        Change::new("key", "import", None, Some(&json!({"keys": keys}))).of_tenant(TenantId(tenant))
    };
    edit.changes.extend(added.into_iter().map(audit_entry));
    edit.commit().await?;
    Ok(Ok(Imported {
        added: new.len(),
        revoked: new.iter().filter(|(row, ..)| !row.enabled).count(),
        ..imported
    }))
}

fn tenant_names(file: &KeyFile, default_tenant: &DefaultTenant) -> Vec<Option<Name>> {
    let mut per_key = if matches!(default_tenant, DefaultTenant::PerKey) {
        file.tenant_per_key()
    } else {
        Vec::new()
    }
    .into_iter();
    let name = |row: &Row| {
        let fallback = if let DefaultTenant::Named(name) = default_tenant {
            Some(name.clone())
        } else {
            per_key.next()
        };
        row.tenant.as_deref().map(Name::convert).or(fallback)
    };
    file.rows.iter().map(name).collect()
}

async fn insert(edit: &mut Edit, rows: &[(&Row, i64, &SecretHash)]) -> sqlx::Result<()> {
    sqlx::query!(
        "insert into keys (id, tenant_id, name, description, secret_hash, hint, revoked_at, created_at, revision, secret_is_imported)
         select id, tenant_id, name, description, secret_hash, hint, case when not enabled then $8::timestamptz end, $8, $9, true
         from unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::bytea[], $6::text[], $7::bool[])
             as new (id, tenant_id, name, description, secret_hash, hint, enabled)",
        &rows.iter().map(|_| random_id().0).collect::<Vec<_>>(),
        &rows.iter().map(|(_, tenant, _)| *tenant).collect::<Vec<_>>(),
        rows.iter().map(|(row, ..)| &*row.name).collect::<Vec<_>>() as _,
        rows.iter().map(|(row, ..)| row.description.as_deref()).collect::<Vec<_>>() as _,
        rows.iter().map(|(.., hash)| &hash.0[..]).collect::<Vec<_>>() as _,
        rows.iter().map(|(row, ..)| row.secret.hint()).collect::<Vec<_>>() as _,
        &rows.iter().map(|(row, ..)| row.enabled).collect::<Vec<_>>(),
        edit.now,
        edit.revision,
    )
    .execute(&mut *edit.tx)
    .await
    .map(drop)
}
