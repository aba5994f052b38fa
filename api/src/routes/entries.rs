//! Operations, guards, issuers and plans, which all have the same routes.

use axum::{
    Json,
    http::{StatusCode, header::ETAG},
    response::{IntoResponse, Response},
};
use kontingent_catalog::entries::{self, Definition, Filter, Named, Precondition};
use kontingent_domain::Name;
use kontingent_http::{Allowed, JsonBody, Problem, may};
use kontingent_identity::Actor;
use kontingent_store::{Page, Paging, Store};
use serde_json::{Map, Value};

use crate::{
    Result, State,
    extract::{IfMatch, Path, Query, parse_problem},
};

type Fields = Map<String, Value>;

fn with_etag<T: Definition>(entry: Named<T>) -> Response {
    ([(ETAG, format!("\"{}\"", entry.etag()))], Json(entry)).into_response()
}

/// Creates or replaces an entry. The body may have `name` and `version`, so that a client can send
/// back what it has read.
async fn save<T: Definition>(
    store: &Store,
    actor: &Actor,
    name: Option<Name>,
    mut fields: Fields,
    expected: Precondition,
) -> Result<Response> {
    fields.remove("version");
    let given = fields.remove("name").map(serde_json::from_value::<Name>).transpose();
    let name = match (name, given.map_err(|reason| Problem::invalid("name", reason))?) {
        (Some(name), Some(given)) if name != given => Err("differs from the one in the path"),
        (name, given) => name.or(given).ok_or("is missing"),
    };
    let name = name.map_err(|reason| Problem::invalid("name", reason))?;
    let definition: T =
        serde_path_to_error::deserialize(Value::from(fields)).map_err(parse_problem)?;
    let saved = entries::put(store, actor, name, definition, expected).await?;
    let status = if saved.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, with_etag(saved.value)).into_response())
}

macro_rules! entry_routes {
    ($module:ident, $type:ident, $kind:literal, $all:literal, $one:literal, $on_put:literal $(, $on_delete:literal)?) => {
        pub mod $module {
            use kontingent_domain::$type;

            use super::*;

            #[utoipa::path(get, path = $all, tag = "Catalog", params(Filter, Paging),
                operation_id = concat!("list_", $kind, "s"), summary = concat!("List the ", $kind, "s"),
                responses((status = 200, body = Page<Named<$type>>)))]
            pub async fn list(
                api: State,
                Allowed(actor, _): Allowed<Actor, may::Read>,
                Query(filter): Query<Filter>,
                Query(paging): Query<Paging>,
            ) -> Result<Json<Page<Named<$type>>>> {
                Ok(Json(entries::list(&api.store, &actor, &filter, &paging).await?))
            }

            #[utoipa::path(post, path = $all, tag = "Catalog", request_body = Named<$type>,
                operation_id = concat!("create_", $kind), summary = concat!("Add to the ", $kind, "s"),
                responses((status = 201, body = Named<$type>, headers(("ETag" = String)))))]
            pub async fn create(
                api: State,
                Allowed(actor, _): Allowed<Actor, may::Administer>,
                JsonBody(fields): JsonBody<Fields>,
            ) -> Result<Response> {
                save::<$type>(&api.store, &actor, None, fields, Precondition::AbsentOrSame).await
            }

            #[utoipa::path(get, path = $one, tag = "Catalog",
                operation_id = concat!("get_", $kind), summary = concat!("Read one ", $kind),
                responses((status = 200, body = Named<$type>, headers(("ETag" = String)))))]
            pub async fn get(
                api: State,
                Allowed(actor, _): Allowed<Actor, may::Read>,
                Path(name): Path<Name>,
            ) -> Result<Response> {
                Ok(with_etag(entries::get::<$type>(&api.store, &actor, &name).await?))
            }

            #[utoipa::path(put, path = $one, tag = "Catalog", request_body = $type,
                operation_id = concat!("put_", $kind), summary = concat!("Set one ", $kind), description = $on_put,
                params(("If-Match" = Option<String>, Header, description = "The `ETag` of what it replaces; 412 if that has changed")),
                responses(
                    (status = 200, body = Named<$type>, headers(("ETag" = String))),
                    (status = 201, body = Named<$type>, headers(("ETag" = String)))))]
            pub async fn put(
                api: State,
                Allowed(actor, _): Allowed<Actor, may::Administer>,
                Path(name): Path<Name>,
                IfMatch(expected): IfMatch,
                JsonBody(fields): JsonBody<Fields>,
            ) -> Result<Response> {
                save::<$type>(&api.store, &actor, Some(name), fields, expected).await
            }

            $(
                #[utoipa::path(delete, path = $one, tag = "Catalog", description = $on_delete,
                    operation_id = concat!("delete_", $kind), summary = concat!("Delete one ", $kind),
                    params(("If-Match" = Option<String>, Header)), responses((status = 204)))]
                pub async fn delete(
                    api: State,
                    Allowed(actor, _): Allowed<Actor, may::Administer>,
                    Path(name): Path<Name>,
                    IfMatch(expected): IfMatch,
                ) -> Result<StatusCode> {
                    entries::delete::<$type>(&api.store, &actor, &name, expected).await?;
                    Ok(StatusCode::NO_CONTENT)
                }
            )?
        }
    };
}

entry_routes!(
    operations,
    Operation,
    "operation",
    "/v1/operations",
    "/v1/operations/{operation}",
    "Replaces it whole. Another cost makes a new version of each plan that has it. An operation \
     is never deleted, since the ledger names it."
);
entry_routes!(
    guards,
    Guard,
    "guard",
    "/v1/guards",
    "/v1/guards/{guard}",
    "Replaces it whole.",
    "It stops refusing within a second."
);
entry_routes!(
    issuers,
    Issuer,
    "issuer",
    "/v1/issuers",
    "/v1/issuers/{issuer}",
    "Replaces it whole.",
    "Its JWTs stop working within a second."
);
entry_routes!(
    plans,
    Plan,
    "plan",
    "/v1/plans",
    "/v1/plans/{plan}",
    "A change makes a new version, and needs `If-Match` (428 without). Tenants stay on theirs.",
    "Only a plan that no tenant was ever on."
);
