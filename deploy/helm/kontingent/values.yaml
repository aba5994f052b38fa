image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: kontingent
  # In quotes, as YAML reads 1.10 as 1.1. Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

# A Secret that you make. It needs the keys KONTINGENT_DATABASE_URL, KONTINGENT_REDIS_URL and
# KONTINGENT_SECRET, and may have other variables, such as KONTINGENT_STRIPE_KEY.
existingSecret: kontingent

# With several regions, install the chart in each, and name this one here. The Secret then also needs
# KONTINGENT_REMOTE_REDIS, as in us=redis://…,asia=redis://…
region: ""

# Variables that are no secrets, for every process, such as KONTINGENT_PUBLIC_URL.
env: {}
# For example, for a certificate that the stores' URLs name.
volumes: []
volumeMounts: []

listenOn: 0.0.0.0

enforcer:
  replicas: 2
  ports: {http: 7400, grpc: 7402}
  resources:
    requests: {cpu: "1", memory: 256Mi}
  # Keep it at the number of cores that you request.
  threads: 1

# The console, the portal, the admin API and the worker.
control:
  replicas: 2
  ports: {http: 7401, portal: 7403}
  resources:
    requests: {cpu: 250m, memory: 256Mi}
