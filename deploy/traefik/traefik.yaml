# Traefik's static configuration. Start Traefik in this directory, where it finds the plugin.

entryPoints:
  api:
    address: "0.0.0.0:8080" # CHANGE
providers:
  file:
    filename: kontingent.yaml
experimental:
  localPlugins:
    ratelimitfields:
      moduleName: kontingent/ratelimitfields
    # BEGIN outcomes
    outcomes:
      moduleName: kontingent/outcomes
    # END outcomes
global:
  checkNewVersion: false
