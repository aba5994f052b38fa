//! The manifests for Kubernetes. No controller runs here, so each test does the controller's part: it
//! turns the manifest into settings of the real Envoy or nginx.

use std::fs;

use axum::http::HeaderMap;
use kontingent_servers::{Gateway, Process, free_port};
use reqwest::Method;
use serde_json::{Value, json};

use crate::world::*;

struct Cluster {
    world: World,
    enforcer: Server,
    /// It answers with the `Kontingent-*` headers that it got.
    api: String,
    port: u16,
    manifests: Vec<Value>,
}

fn port_of(url: &str) -> u16 {
    url.rsplit(':').next().unwrap().parse().unwrap()
}

impl Cluster {
    async fn with(gateway: &str) -> Self {
        let world = World::new(&daily(5)).await;
        let told = async |headers: HeaderMap| {
            let names =
                ["tenant", "operation", "project", "test"].map(|name| format!("kontingent-{name}"));
            let values = names.iter().flat_map(|name| headers.get_all(name));
            Vec::from_iter(values.map(|value| value.to_str().unwrap())).join(" ")
        };
        let printed = world.run(&["gateway", gateway, "--token", &world.credentials.gateway]);
        Self {
            enforcer: world.enforcer(&[]),
            api: listen(axum::Router::new().fallback(told)).await,
            port: free_port(),
            manifests: printed
                .split("\n---\n")
                .map(|one| serde_saphyr::from_str(one).unwrap())
                .collect(),
            world,
        }
    }

    fn start(&self, gateway: Gateway, file: &str, content: String) -> Process {
        let directory = self.world.scratch.join("gateway");
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join(file), content).unwrap();
        gateway.start(&directory, self.port).unwrap()
    }

    /// A list's entry that ends in `*` is a prefix.
    fn start_envoy(&self, prefix: &Value, [to_check, to_api, to_client]: [&Value; 3]) -> Process {
        let patterns = |names: &Value| {
            let pattern = |name: String| match name.strip_suffix('*') {
                Some(start) => json!({"prefix": start}),
                None => json!({"exact": name}),
            };
            names
                .as_array()
                .map(|all| json!({"patterns": Value::from_iter(all.iter().map(text).map(pattern))}))
        };
        let listen = format!("--listen=127.0.0.1:{}", self.port);
        let own = [
            "gateway",
            "envoy-http",
            &listen,
            "--upstream",
            &self.api,
            "--enforcer-addr",
            &self.enforcer.url,
        ];
        let mut file: Value = serde_saphyr::from_str(&self.world.run(&own)).unwrap();
        let filter = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config/http_filters/0/typed_config";
        let filter = file.pointer_mut(filter).unwrap();
        filter["allowed_headers"] = json!(patterns(to_check));
        filter["http_service"]["path_prefix"] = prefix.clone();
        filter["http_service"]["authorization_response"] = json!({"allowed_upstream_headers": patterns(to_api), "allowed_client_headers_on_success": patterns(to_client)});
        self.start(Gateway::EnvoyHttp, "envoy.yaml", file.to_string())
    }

    /// Returns the admitted answer's `RateLimit`.
    async fn admits_once_and_then_refuses(&self) -> String {
        let post = async |key: &str| {
            let forged = [
                ("Kontingent-Tenant", "forged"),
                ("Kontingent-Project", "forged"),
                ("Kontingent-Test", "true"),
                ("X-Forwarded-Uri", "/v1/search"),
                ("X-Original-URL", "http://api.test/v1/search"),
                ("X-Original-Method", "GET"),
                ("X-Api-Key", key),
            ];
            let request =
                request(Method::POST, &format!("http://127.0.0.1:{}/v1/exports?a=b", self.port));
            send(
                forged
                    .iter()
                    .fold(request, |request, (name, value)| request.header(*name, *value))
                    .body("work"),
            )
            .await
        };
        assert_eq!(post("wrong").await.outcome(), (401, "invalid_key"));
        let (admitted, refused) =
            (post(&self.world.credentials.key).await, post(&self.world.credentials.key).await);
        assert_eq!((admitted.status, &*admitted.text), (200, "acme export"));
        assert_eq!(
            (refused.outcome(), refused.header("Retry-After")),
            ((429, "quota_exceeded"), "86400")
        );
        assert_eq!(self.world.billed("acme").await, 5);
        admitted.header("RateLimit").into()
    }
}

/// The fields are those of `EnvoyExternalAuthorizationHttpProvider` in
/// <https://istio.io/latest/docs/reference/config/istio.mesh.v1alpha1/>.
#[tokio::test]
async fn istio() {
    if !is_installed("envoy") {
        return;
    }
    let cluster = Cluster::with("istio").await;
    let provider = &cluster.manifests[0]["spec"]["meshConfig"]["extensionProviders"][0];
    assert_eq!(provider["name"], cluster.manifests[1]["spec"]["provider"]["name"]);
    let own = &provider["envoyExtAuthzHttp"];
    let lists =
        ["includeRequestHeadersInCheck", "headersToUpstreamOnAllow", "headersToDownstreamOnAllow"];
    let _envoy = cluster.start_envoy(&own["pathPrefix"], lists.map(|name| &own[name]));
    assert_eq!(cluster.admits_once_and_then_refuses().await, r#""daily";r=0;t=86400"#);
}

/// The fields are those of `ExtAuth` in <https://gateway.envoyproxy.io/docs/api/extension_types/>.
#[tokio::test]
async fn envoy_gateway() {
    if !is_installed("envoy") {
        return;
    }
    let cluster = Cluster::with("envoy-gateway").await;
    let own = &cluster.manifests[1]["spec"]["extAuth"];
    let lists = [&own["headersToExtAuth"], &own["http"]["headersToBackend"], &Value::Null];
    let _envoy = cluster.start_envoy(&own["http"]["path"], lists);
    assert_eq!(cluster.admits_once_and_then_refuses().await, "");
}

/// As "External Authentication" in
/// <https://kubernetes.github.io/ingress-nginx/user-guide/nginx-configuration/annotations/> has it.
#[tokio::test]
async fn ingress_nginx() {
    if !is_installed("nginx") {
        return;
    }
    let cluster = Cluster::with("ingress-nginx").await;
    let [token, ingress] = &cluster.manifests[..] else { panic!() };
    let own = |name: &str| {
        text(&ingress["metadata"]["annotations"][format!("nginx.ingress.kubernetes.io/{name}")])
    };
    assert_eq!(token["metadata"]["name"], own("auth-proxy-set-headers"));
    let pass_on = |(index, name): (usize, &str)| {
        let variable = name.to_lowercase().replace('-', "_");
        format!(
            "auth_request_set $own{index} $upstream_http_{variable}; proxy_set_header {name} $own{index};\n"
        )
    };
    let file = format!(
        "server {{ listen 127.0.0.1:{}; satisfy all;\n{}
            location = /ask {{
                internal; proxy_pass_request_body off; proxy_set_header Content-Length ''; proxy_method {};
                proxy_set_header X-Original-URL $scheme://$http_host$request_uri;
                proxy_set_header X-Original-Method $request_method;
                proxy_set_header X-Forwarded-For $remote_addr;
                proxy_set_header Kontingent-Token {};
                proxy_pass http://127.0.0.1:{}{};
            }}
            location / {{ auth_request /ask;\n{}{} proxy_pass {}; }}
        }}",
        cluster.port,
        own("server-snippet"),
        own("auth-method"),
        text(&token["data"]["Kontingent-Token"]),
        port_of(&cluster.enforcer.url),
        own("auth-url").split_once(":7400").unwrap().1,
        String::from_iter(own("auth-response-headers").split(',').enumerate().map(pass_on)),
        own("configuration-snippet"),
        cluster.api,
    );
    let bare =
        request(Method::GET, &format!("{}/v1/forward-auth/ingress-nginx", cluster.enforcer.url))
            .header("Kontingent-Token", text(&token["data"]["Kontingent-Token"]));
    assert!(send(bare).await.header("kontingent-problem").contains("X-Original-Method"));
    let _nginx = cluster.start(Gateway::Nginx, "nginx.conf", file);
    assert_eq!(cluster.admits_once_and_then_refuses().await, r#""daily";r=0;t=86400"#);
}
