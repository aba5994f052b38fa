# Prometheus alert rules. docs/reference/monitoring.md says what to do about each.
groups:
  - name: kontingent
    rules:
      - alert: KontingentRedisDown
        expr: kontingent_redis_up == 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has no Redis that takes writes; checks get their on_outage answer"
      - alert: KontingentRegionAway
        expr: kontingent_region_up == 0 or kontingent_lacking_regions > 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot decide the checks of some region's tenants"
      - alert: KontingentChecksUndecided
        expr: |
          sum(rate(kontingent_decisions_total{code=~"unavailable|over_capacity"}[5m]))
            / sum(rate(kontingent_decisions_total[5m])) > 0.01
        for: 2m
        labels: {severity: page}
        annotations:
          summary: More than 1% of checks are answered with a 503
      - alert: KontingentUsageNotPosted
        expr: max(kontingent_unposted_usage_age_seconds) > 300
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Usage has been waiting for the ledger for more than five minutes
      - alert: KontingentPostgresDown
        expr: kontingent_postgres_up == 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} decides without Postgres, and takes in no revocation"
      - alert: KontingentCatalogLocked
        expr: max(kontingent_catalog_lock_age_seconds) > 60
        labels: {severity: page}
        annotations:
          summary: One transaction has kept all changes to the catalog waiting for more than a minute
      - alert: KontingentSlowChecks
        expr: histogram_quantile(0.99, sum by (le) (rate(kontingent_decision_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One check in a hundred takes more than 50 ms
      - alert: KontingentUsageSetAside
        expr: max(kontingent_set_aside_lines) > 0
        labels: {severity: ticket}
        annotations:
          summary: Some usage is in the table set_aside, and is not billed
      - alert: KontingentCountersBehind
        expr: sum(increase(kontingent_raised_counters_total[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Quota counters were behind the ledger, so Redis has lost writes
      - alert: KontingentDriftGrowing
        expr: max(delta(kontingent_quota_counter_drift[1h])) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Tenants keep losing quota to checks that were never answered

      - alert: KontingentStatementsLate
        expr: max(kontingent_closing_overdue_seconds) > 21600 or max(kontingent_unclosable_tenants) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Some statements are not becoming final

      - alert: KontingentStripeStuck
        expr: max(kontingent_stuck_stripe_exports) > 0 or min_over_time(kontingent_pending_stripe_exports[6h]) > 0
        labels: {severity: ticket}
        annotations:
          summary: Some records have not reached Stripe
