//! A tenant's projects.

use axum::{Json, http::StatusCode};
use kontingent_catalog::{
    TenantScope,
    projects::{self, Filter, NewProject, Project, ProjectChange},
};
use kontingent_http::{Allowed, JsonBody, may};
use kontingent_store::{Page, Paging};

use crate::{
    Result, State,
    extract::{Path, Query, SecondPath},
    reply::{CreatedReply, created_reply},
};

/// List a tenant's projects
///
/// By name.
#[utoipa::path(get, path = "/v1/tenants/{tenant}/projects", tag = "Keys", params(Filter, Paging),
    responses((status = 200, body = Page<Project>)))]
pub async fn list_projects(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Project>>> {
    Ok(Json(projects::list(&api.store, &tenant, &filter, &paging).await?))
}

/// Create a project
///
/// A part of the tenant with limits of its own, which apply beside the tenant's.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/projects", tag = "Keys", request_body = NewProject,
    responses((status = 201, body = Project)))]
pub async fn create_project(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    JsonBody(new): JsonBody<NewProject>,
) -> CreatedReply<Project> {
    created_reply(projects::create(&api.store, &tenant, new).await?)
}

/// Read a project
#[utoipa::path(get, path = "/v1/tenants/{tenant}/projects/{project}", tag = "Keys", responses((status = 200, body = Project)))]
pub async fn get_project(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::Read>,
    Path(name): SecondPath,
) -> Result<Json<Project>> {
    Ok(Json(projects::get(&api.store, &tenant, &name).await?))
}

/// Change a project
#[utoipa::path(patch, path = "/v1/tenants/{tenant}/projects/{project}", tag = "Keys", request_body = ProjectChange,
    responses((status = 200, body = Project)))]
pub async fn update_project(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    Path(name): SecondPath,
    JsonBody(change): JsonBody<ProjectChange>,
) -> Result<Json<Project>> {
    Ok(Json(projects::update(&api.store, &tenant, &name, |_| Ok(change)).await?))
}

/// Delete a project
///
/// Its keys must be revoked first. Its usage stays, under its name.
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/projects/{project}", tag = "Keys", responses((status = 204)))]
pub async fn delete_project(
    api: State,
    Allowed(tenant, _): Allowed<TenantScope, may::ManageTenants>,
    Path(name): SecondPath,
) -> Result<StatusCode> {
    projects::delete(&api.store, &tenant, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
