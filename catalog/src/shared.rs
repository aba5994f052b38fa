//! The parts of the catalog that all tenants share.

use std::collections::BTreeMap;

use kontingent_domain::{Gateway, Guard, Issuer, Name, OperationId, Operations, Plan};
use serde::Deserialize;
use sqlx::{PgConnection, types::Json};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Shared {
    pub operations: Operations,
    /// Each operation's id, and its cost on plan versions that are older than it is.
    pub first_costs: BTreeMap<Name, (OperationId, i64)>,
    pub guards: BTreeMap<Name, Guard>,
    pub issuers: BTreeMap<Name, Issuer>,
    pub gateway: Gateway,
}

impl Shared {
    pub(crate) async fn load(connection: &mut PgConnection) -> sqlx::Result<Self> {
        sqlx::query_scalar!(
            r#"select jsonb_build_object(
                   'operations', (select coalesce(jsonb_object_agg(name, definition), '{}') from operations),
                   'first_costs', (select coalesce(jsonb_object_agg(name, array[id, first_cost]), '{}') from operations),
                   'guards', (select coalesce(jsonb_object_agg(name, definition), '{}') from guards),
                   'issuers', (select coalesce(jsonb_object_agg(name, definition), '{}') from issuers),
                   'gateway', gateway
               ) as "shared!: Json<Shared>"
               from installation"#
        )
        .fetch_one(connection)
        .await
        .map(|shared| shared.0)
    }
}

/// A plan as it was at one time. It never changes.
#[derive(Clone, Debug, Deserialize)]
pub struct PlanVersion {
    pub id: i32,
    pub plan: Name,
    pub version: i32,
    pub definition: Plan,
    pub costs: BTreeMap<Name, i64>,
}

impl PlanVersion {
    /// Those made after `revision`, oldest first.
    pub(crate) async fn since(
        connection: &mut PgConnection,
        revision: i64,
    ) -> sqlx::Result<Vec<Self>> {
        let versions = sqlx::query_scalar!(
            r#"select to_jsonb(v) as "version!: Json<PlanVersion>"
               from plan_versions v where revision > $1 order by id"#,
            revision
        );
        Ok(versions.fetch_all(connection).await?.into_iter().map(|version| version.0).collect())
    }
}
