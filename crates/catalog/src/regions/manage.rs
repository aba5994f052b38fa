//! Adding, listing, leaving and deleting regions.

use kontingent_domain::{Invalid, Name, TenantId, quote};
use kontingent_identity::{Actor, Permission};
use kontingent_store::{Change, Error, Result, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::types::Json;
use utoipa::ToSchema;

use super::Regions;

const MAX_REGIONS: usize = 64;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Region {
    pub name: Name,
    /// It has the tenants without a `region`.
    pub first: bool,
    /// New tenants get it. It is the first, until that is left.
    pub default: bool,
    /// How many are at home there.
    pub tenants: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"to": "eu"}))]
pub struct Leaving {
    /// The tenants' new home.
    pub to: Name,
}

#[derive(Serialize, ToSchema)]
#[schema(as = RegionLeft)]
pub struct Left {
    /// How many tenants.
    pub moved: usize,
}

/// Adds those that are new, as `Regions::with` does, and returns all.
pub async fn add(store: &Store, names: &[Name]) -> Result<Regions> {
    let mut edit = Actor::command_line().edit(store, Permission::Administer).await?;
    let before = Regions::load(&mut *edit.tx).await?;
    let all = before.with(names);
    if all.names.len() > MAX_REGIONS {
        return Err(Invalid::new(format!("there can be at most {MAX_REGIONS} regions")).into());
    }
    for name in all.names.iter().filter(|name| !before.names.contains(name)) {
        let is_first = all.first.as_ref() == Some(name);
        sqlx::query!(
            "insert into regions (name, is_first, is_default) values ($1, $2, $2)",
            &**name,
            is_first
        )
        .execute(&mut *edit.tx)
        .await?;
        edit.changes.push(Change::new("region", name, None, Some(&json!({"default": is_first}))));
    }
    edit.commit().await?;
    Ok(all)
}

/// By name.
pub async fn list(store: &Store, actor: &Actor) -> Result<Vec<Region>> {
    actor.require(Permission::Read)?;
    let all = sqlx::query_scalar!(
        r#"with homes as (select region, count(*) from tenants where name is not null group by 1)
           select jsonb_build_object('name', name, 'first', is_first, 'default', is_default, 'tenants', (
               select coalesce(sum(count), 0) from homes where coalesce(region = name, is_first)
           )) as "region!: Json<Region>" from regions order by name"#
    );
    Ok(all.fetch_all(&store.postgres.pool).await?.into_iter().map(|region| region.0).collect())
}

/// Moves all of a region's tenants at once. It needs nothing of that region, which may be lost.
pub async fn leave(
    store: &Store,
    actor: &Actor,
    from: &str,
    Leaving { to }: Leaving,
) -> Result<Left> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let regions = Regions::load(&mut *edit.tx).await?;
    let from = find(&regions, from)?;
    regions.resolve(Some(to.clone())).map_err(|invalid| invalid.within("to"))?;
    if *from == to {
        return Err(Invalid::at("to", "must be another region").into());
    }
    let moved = sqlx::query!(
        r#"update tenants set region = $2, moves = moves + 1, revision = $4
           where name is not null and coalesce(region, $3) = $1 returning id as "id: TenantId", name as "name!""#,
        &**from,
        &*to,
        regions.first.as_deref(),
        edit.revision,
    );
    let moved = moved.fetch_all(&mut *edit.tx).await?;
    let [before, after] = [from, &to].map(|region| json!({"region": region}));
    edit.changes.extend(moved.iter().map(|tenant| {
        Change::new("tenant", &tenant.name, Some(&before), Some(&after)).of_tenant(tenant.id)
    }));
    if regions.default.as_ref() == Some(from) {
        sqlx::query!("update regions set is_default = (name = $1)", &*to)
            .execute(&mut *edit.tx)
            .await?;
        let [before, after] = [false, true].map(|default| json!({"default": default}));
        edit.changes.push(Change::new("region", &to, Some(&before), Some(&after)));
    }
    edit.commit().await?;
    Ok(Left { moved: moved.len() })
}

/// A process that starts with the region adds it again.
pub async fn delete(store: &Store, actor: &Actor, name: &str) -> Result<()> {
    let mut edit = actor.edit(store, Permission::Administer).await?;
    let regions = Regions::load(&mut *edit.tx).await?;
    let name = find(&regions, name)?;
    if regions.first.as_ref() == Some(name) {
        return Err(Error::Conflict("the installation's first region cannot be deleted".into()));
    }
    let deleting = sqlx::query!(
        "delete from regions r where name = $1 and not is_default
             and not exists (select from tenants t where region = r.name and t.name is not null)",
        &**name
    );
    if deleting.execute(&mut *edit.tx).await?.rows_affected() == 0 {
        return Err(Error::Conflict(format!("the region {name} is in use; leave it first")));
    }
    edit.changes.push(Change::new("region", name, Some(&json!({"default": false})), None));
    edit.commit().await.map(drop)
}

fn find<'a>(regions: &'a Regions, name: &str) -> Result<&'a Name> {
    let found = regions.names.iter().find(|own| &***own == name);
    found.ok_or_else(|| Error::NotFound(format!("there is no region {}", quote(name))))
}
